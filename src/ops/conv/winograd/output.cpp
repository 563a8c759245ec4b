#include "ops/conv/winograd/output.hpp"

namespace tilefold::impl::conv {
namespace {

OutputStage stage_for_runs(const Problem& problem, const Panels& panels, Point block,
                           int64_t longest_run, Point steps, const Target& target,
                           ScratchLayout& layout) {
  block[kWidth] *= longest_run;
  for (int i = 0; i < kAxes; ++i) steps[i] *= problem.axes[i].phases;
  return {problem, panels, block, target, layout, panels.is_aligned(), steps};
}

}  // namespace

OutputTransform::OutputTransform(const Problem& problem, const Panels& panels, const Tile& tile,
                                 const PlaneLayout& planes, int64_t longest_run, const Cpu& cpu,
                                 ScratchLayout& layout)
    : axes_(problem.axes),
      outputs_(tile.outputs),
      steps_(Tiling(problem, tile).steps()),
      planes_(planes),
      depth_(panels.depth(problem)),
      weight_floats_(depth_ * panels.total_width()),
      output_(stage_for_runs(problem, panels, outputs_, longest_run, steps_, cpu.target, layout)) {
  for (int i = 0; i < kAxes; ++i) {
    direct_block_[i] = steps_[i] * axes_[i].phases == 1 ? outputs_[i] : 1;
  }
  if (!problem.given_weights && !problem.is_int8()) {
    direct_.emplace(problem, panels, DirectPlan{direct_block_}, cpu, output_, layout);
  }
  TransformShape shape = tile.transform(&WinogradMatrices::output, problem.is_int8());
  shape.plane_stride = planes.product_plane;
  const Axis& width = axes_[kWidth];
  const auto by_columns = [&](int64_t channels) {
    BySize<InverseTransform> kernels;
    // Interleaved tilings differ in length by one at most, and so do phases.
    for (const int64_t length : {ceil_div(width.output, steps_[kWidth]),
                                 width.positions(width.phases - 1) / steps_[kWidth]}) {
      kernels.cover(length, outputs_[kWidth], [&](int64_t columns) {
        return generate_inverse_transform(cpu.target, shape, static_cast<int>(channels),
                                          static_cast<int>(columns), output_.epilogue(kHeight));
      });
    }
    return kernels;
  };
  by_channels_and_columns_ = {panels.run, panels.size, by_columns};
}

void OutputTransform::operator()(const float* products, const TileRun& run, const Point& phase,
                                 const Panel& panel, const Pointers& pointers,
                                 std::byte* scratch) const {
  OutputBlock block{{}, panel.outputs, pointers, scratch};
  Point counts;
  Point element;
  for (int i = 0; i < kAxes; ++i) {
    const int64_t left = axes_[i].positions(phase[i]) - run.first[i];
    if (left <= 0) return;
    counts[i] =
        std::min(outputs_[i] * (i == kWidth ? run.tiles : 1), quotient(left - 1, steps_[i]) + 1);
    element[i] = run.first[i] * axes_[i].phases + phase[i];
    block.box[i] = {element[i], element[i] + counts[i]};
  }
  const BySize<InverseTransform>& by_columns = by_channels_and_columns_[panel.outputs.size()];
  TensorPointers tensors;
  Point first = run.first;
  output_.open(block);
  for (int64_t left = counts[kWidth]; left > 0; left -= outputs_[kWidth]) {
    counts[kWidth] = std::min(left, outputs_[kWidth]);
    element[kWidth] = first[kWidth] * axes_[kWidth].phases + phase[kWidth];
    output_.locate(block, element, tensors);
    InverseArguments call{products, tensors.data(), counts[kDepth], counts[kHeight]};
    by_columns[counts[kWidth]](call);
    if (call.rejected != 0) compute_directly(first, counts, phase, panel, block);
    first[kWidth] += outputs_[kWidth] * steps_[kWidth];
    products += planes_.product_row(panel.width);
  }
  output_.close(block);
}

void OutputTransform::compute_directly(const Point& first, const Point& counts, const Point& phase,
                                       const Panel& panel, const OutputBlock& block) const {
  if (!direct_) return block.pointers.spoiled->store(true);
  const Grid grid(counts, direct_block_);
  for (int64_t index = 0; index < grid.count(); ++index) {
    Box box = grid[index];
    for (int i = 0; i < kAxes; ++i) {
      const int64_t begin = first[i] + box[i].begin * steps_[i];
      box[i] = {begin, begin + box[i].size()};
    }
    direct_->stage(box, panel, block);
    direct_->compute(box, panel, {block.pointers.weights, weight_floats_}, panel.column * depth_,
                     block, {}, phase);
  }
}

}  // namespace tilefold::impl::conv

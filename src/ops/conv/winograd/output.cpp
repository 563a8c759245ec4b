#include "ops/conv/winograd/output.hpp"

namespace tilefold::impl::conv {

OutputTransform::OutputTransform(const Problem& problem, const Panels& panels, Tile tile,
                                 const PlaneLayout& planes, int64_t longest_run, const Cpu& cpu,
                                 ScratchLayout& layout)
    : tile_width_(tile.width),
      planes_(planes),
      depth_(panels.depth(problem)),
      weight_floats_(depth_ * panels.total_width()),
      output_(problem, panels, {1, 1, tile.height, longest_run * tile.width}, cpu.target, layout) {
  if (!problem.given_weights && !problem.is_int8()) {
    direct_.emplace(problem, panels, DirectPlan{{1, 1, tile.height, tile.width}}, cpu, output_,
                    layout);
  }
  const WinogradMatrices vertical =
      winograd_matrices(tile.height, kWinogradTaps, problem.is_int8());
  const WinogradMatrices horizontal =
      winograd_matrices(tile.width, kWinogradTaps, problem.is_int8());
  const auto by_columns = [&](int64_t channels) {
    return BySize<InverseTransform>(problem.axes[kWidth].output, tile.width, [&](int64_t columns) {
      return generate_inverse_transform(cpu.target, vertical, horizontal,
                                        static_cast<int>(channels), planes.product_plane,
                                        static_cast<int>(columns), output_.epilogue(kHeight));
    });
  };
  by_channels_and_columns_ = {panels.run, panels.size, by_columns};
}

void OutputTransform::operator()(const float* products, const TileRun& run, const Panel& panel,
                                 const Pointers& pointers, std::byte* scratch) const {
  const OutputBlock block{run.box, panel.outputs, pointers, scratch};
  const BySize<InverseTransform>& by_columns = by_channels_and_columns_[panel.outputs.size()];
  const Range columns = run.box[kWidth];
  TensorPointers tensors;
  Box tile = run.box;
  output_.open(block);
  for (int64_t left = columns.begin; left < columns.end;
       left += tile_width_, products += planes_.product_row(panel.width)) {
    tile[kWidth] = {left, std::min(left + tile_width_, columns.end)};
    output_.locate(block, {tile[kBatch].begin, 0, tile[kHeight].begin, left}, tensors);
    InverseArguments call{products, tensors.data(), tile[kHeight].size()};
    by_columns[tile[kWidth].size()](call);
    if (call.rejected == 0) continue;
    if (direct_) {
      direct_->stage(tile, panel, block);
      direct_->compute(tile, panel, {pointers.weights, weight_floats_}, panel.column * depth_,
                       block);
    } else {
      *pointers.spoiled = true;
    }
  }
  output_.close(block);
}

}  // namespace tilefold::impl::conv

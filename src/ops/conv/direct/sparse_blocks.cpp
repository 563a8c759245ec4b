#include "ops/conv/direct/sparse_blocks.hpp"

#include <cstring>

#include "ops/conv/direct/sum_cut.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr int64_t kChunk = 64;  // The weights of so many inputs stay in L1.
constexpr int64_t kFinishedAtOnce = 8;

// Eight sums hide the latency of two units.
int64_t bundle_of(const Panels& panels) { return ceil_div(8, panels.widest() / panels.lanes); }

// Gives the share of inputs that are not 0 at which leaving the others out saves a tenth. The
// cycles are for one input of one pixel. The kernel waits for its loads, one for each product.
double most_share_of(const Panels& panels, const Cpu& cpu) {
  const auto vectors = double(panels.total_width() / panels.lanes * cpu.tuning.vector_cycles);
  const auto bundles = double(ceil_div(panels.count(), bundle_of(panels)));
  const double dense = 0.54 * vectors;
  const double listing_and_ends = 1.2 + 0.5 * bundles;
  return (0.9 * dense - listing_and_ends) / std::max(0.58 * vectors, 4.2 * bundles);
}

bool is_nonzero(const void* values, int64_t index) {
  uint32_t bits = 0;
  std::memcpy(&bits, moved(values, index * kFloatBytes), sizeof bits);
  return bits << 1 != 0;
}

}  // namespace

int64_t SparseBlocks::panels_per_task(const Problem& problem, const DirectScheme& scheme,
                                      int workers, const Cpu& cpu) {
  constexpr int64_t kLeastPixels = 24;  // They share the fetching of a chunk into L1.
  constexpr int64_t kMostOutputs = 4096;
  const Panels panels(problem, cpu);
  const auto is_point = [](const Axis& axis) {
    return axis.taps == 1 && axis.phases == 1 && !axis.is_padded();
  };
  const auto is_plain = [](const Strides& tensor) {
    return tensor.block == 1 && (tensor.channel == 0 || tensor.channel == 1);
  };
  const bool can = problem.may_skip_zeros && problem.finite_weights && problem.groups == 1 &&
                   panels.product == Product::f32 && panels.kind->has_one_group_in_lanes() &&
                   std::ranges::all_of(problem.axes, is_point) &&
                   std::ranges::all_of(problem.tensors, is_plain) &&
                   !SumCut(problem, panels).is_long && panels.channels % panels.widest() == 0 &&
                   panels.channels <= kMostOutputs && volume(scheme.block) == scheme.block[kWidth];
  if (!can || problem.group_inputs < kChunk || scheme.block[kWidth] < kLeastPixels ||
      most_share_of(panels, cpu) < 0.4) {
    return 0;
  }
  // Tasks are larger than otherwise, and must still come out even.
  const int64_t blocks = Grid(problem.along_axes(&Axis::output), scheme.block).count();
  if (blocks % workers == 0 || blocks >= 8 * workers) return panels.count();
  return panels.count() % (bundle_of(panels) * workers) == 0 ? panels.count() / workers : 0;
}

SparseBlocks::SparseBlocks(const Problem& problem, const Panels& panels, const InputLayout& input,
                           const Cpu& cpu, const OutputStage& output, ScratchLayout& layout)
    : output_(output),
      depth_(problem.group_inputs),
      width_(panels.widest()),
      pitch_(input.output_stride(kWidth) * kFloatBytes),
      bundle_(bundle_of(panels)),
      strip_(even_block(
          input.block[kWidth],
          std::clamp<int64_t>(cpu.tuning.l2_bytes / 2 / kFloatBytes / panels.channels, 32, 96))),
      most_share_(most_share_of(panels, cpu)),
      list_(layout.add<int64_t>(strip_ * (kChunk + 1) + 1)),
      sums_(layout.add<float>(strip_ * panels.channels)) {
  const Epilogue by_pixel = output.epilogue(kWidth);
  Epilogue by_rows = by_pixel;
  for (Epilogue::Access& tensor : by_rows.tensors) tensor.row *= kFinishedAtOnce;
  by_panels_.cover(panels.count(), bundle_, [&](int64_t count) {
    return Kernels{
        generate_sparse_product(cpu.target, {count, width_, pitch_ / kFloatBytes, depth_ * width_}),
        generate_finish(cpu.target, {count * width_, kFinishedAtOnce, kFinishedAtOnce}, by_rows),
        generate_finish(cpu.target, {count * width_}, by_pixel)};
  });
}

// It takes runs of channels from pixels all over the block.
bool SparseBlocks::suits(const void* input, int64_t pixels) const {
  constexpr int64_t kRuns = 8;
  int64_t count = 0;
  for (int64_t run = 0; run < kRuns; ++run) {
    const void* const pixel =
        moved(input, (run * 3 % kRuns * 2 + 1) * pixels / (2 * kRuns) * pitch_);
    const int64_t first = run * (depth_ - kLineFloats) / (kRuns - 1);
    for (int64_t i = 0; i < kLineFloats; ++i) count += int{is_nonzero(pixel, first + i)};
  }
  return double(count) <= most_share_ * kRuns * kLineFloats;
}

// It has no branch on the data, which could not be predicted. `ahead` is in bytes.
void SparseBlocks::list_inputs(const void* input, int64_t pixels, int64_t count, int64_t ahead,
                               int64_t* list) const {
  for (; pixels > 0; --pixels, input = moved(input, pitch_)) {
    for (int64_t line = 0; line < kChunk * kFloatBytes; line += kLineBytes) {
      __builtin_prefetch(moved(input, ahead + line), 0, 2);
    }
    int64_t taken = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) {
      list[1 + taken] = i * kFloatBytes;
      taken += int{is_nonzero(input, i)};
    }
    *list = taken;
    list += 1 + taken;
  }
}

void SparseBlocks::compute(const void* input, Range panels, ConvBlock block) const {
  int64_t* const list = list_.in(block.scratch);
  const auto weights_at = [&](int64_t panel, int64_t first_input) {
    return block.pointers.weights + (panel * depth_ + first_input) * width_;
  };
  Point pixel = corner_of(block.box);
  for (; pixel[kWidth] < block.box[kWidth].end;
       pixel[kWidth] += strip_, input = moved(input, strip_ * pitch_)) {
    const int64_t pixels = std::min(strip_, block.box[kWidth].end - pixel[kWidth]);
    const auto sums_of = [&](int64_t panel) {
      return sums_.in(block.scratch) + (panel - panels.begin) * width_ * pixels;
    };
    std::fill(sums_of(panels.begin), sums_of(panels.end), 0.F);
    for (int64_t first = 0; first < depth_; first += kChunk) {
      const bool is_last = first + kChunk >= depth_;
      const void* const chunk = moved(input, first * kFloatBytes);
      list_inputs(chunk, pixels, std::min(kChunk, depth_ - first),
                  is_last ? strip_ * pitch_ - first * kFloatBytes : kChunk * kFloatBytes, list);
      for (int64_t panel = panels.begin; panel < panels.end; panel += bundle_) {
        const int64_t count = std::min(bundle_, panels.end - panel);
        const Kernels& kernels = by_panels_[count];
        const Word* const next = panel + count < panels.end
                                     ? weights_at(panel + count, first)
                                     : weights_at(panels.begin, is_last ? 0 : first + kChunk);
        kernels.multiply({chunk, list, weights_at(panel, first), next, sums_of(panel), pixels});
        if (!is_last) continue;
        block.channels = {panel * width_, (panel + count) * width_};
        const int64_t rest = pixels % kFinishedAtOnce;
        TensorPointers tensors;
        output_.locate(block, pixel, tensors);
        kernels.finish_many({sums_of(panel), tensors.data(), 1, pixels / kFinishedAtOnce});
        if (rest == 0) continue;
        Point tail = pixel;
        tail[kWidth] += pixels - rest;
        output_.locate(block, tail, tensors);
        kernels.finish_one(
            {sums_of(panel) + (pixels - rest) * count * width_, tensors.data(), 1, rest});
      }
    }
  }
}

}  // namespace tilefold::impl::conv

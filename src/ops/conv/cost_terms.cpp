#include "ops/conv/cost_terms.hpp"

#include "kernels/gemm.hpp"
#include "kernels/window.hpp"

namespace tilefold::impl::conv {
namespace {

double gemm_cycles(int64_t channels, int64_t rows, int64_t columns, double depth,
                   const Target& target) {
  constexpr double kWeightStall = 1.0 / 128;  // Cycles a byte of weights, even when prefetched.
  const double tiles = real(ceil_div(columns, gemm_tile_pixels(target, channels)));
  const double pixels = real(rows * columns) / tiles;
  const double vectors = real(ceil_div(channels, target.lanes));
  const double arithmetic =
      std::max({pixels * vectors / kIssueRate, (pixels + vectors) / kIssueRate, kFmaLatency});
  const double step = arithmetic + bytes(vectors * target.lanes) * kWeightStall;
  return tiles * (depth * step + pixels * vectors + 20);
}

double window_cycles(const Panels& panels, int64_t channels, int64_t columns, double depth) {
  const int64_t at_once = window_groups(panels.lanes, panels.group_inputs, panels.group_outputs);
  const double vectors = real(ceil_div(channels / panels.group_outputs, at_once));
  return vectors * (depth + 2) * std::max(real(columns), kFmaLatency);
}

double dot_cycles(int64_t channels, int64_t columns, double depth, const Target& target) {
  constexpr double kAddingLanes = 10;
  return real(columns) * (depth / target.lanes * real(channels + 1) / kIssueRate + kAddingLanes);
}

}  // namespace

double reduction_cycles(const Panels& panels, int64_t rows, int64_t columns, double depth,
                        const Target& target) {
  const double one_run = over_blocks(panels.run, panels.size, [&](int64_t channels) {
    if (panels.reduction == Reduction::window) {
      return window_cycles(panels, channels, columns, depth);
    }
    if (panels.reduction == Reduction::dot) return dot_cycles(channels, columns, depth, target);
    return gemm_cycles(channels, rows, columns, depth, target);
  });
  return one_run * real(panels.channels / panels.run) + kCallCycles * real(panels.count());
}

}  // namespace tilefold::impl::conv

#include "ops/conv/cost_terms.hpp"

#include "kernels/gemm.hpp"
#include "kernels/matrix_gemm.hpp"
#include "kernels/window.hpp"

namespace tilefold::impl::conv {
namespace {

// In FMAs.
double product_cost(Product product, const Cpu& cpu) {
  if (product == Product::bf16) return cpu.bf16_cost;
  return product == Product::s16 && !cpu.target.has_u8s8 ? 2 : 1;
}

// One multiplication of matrices starts every 16 cycles, by Intel's figures. Its operands come from
// L2 at about half that pace.
double matrix_cycles(const Panels& panels, int64_t channels, int64_t rows, int64_t columns,
                     double depth) {
  constexpr double kStepCycles = 28;
  constexpr double kEpilogueCycles = 4;  // A vector.
  const double strips = real(rows * ceil_div(columns, jit::MatrixShape::kMost));
  const double steps = depth / real(matrix_step(panels.group_words));
  return real(ceil_div(channels, panels.lanes)) *
         (strips * (steps + 2) * kStepCycles + real(rows * columns) * kEpilogueCycles);
}

double gemm_cycles(int64_t channels, int64_t rows, int64_t columns, double depth, double cost,
                   const Target& target) {
  constexpr double kWeightStall = 1.0 / 128;  // Cycles a byte of weights, even when prefetched.
  const double tiles = real(ceil_div(columns, gemm_tile_pixels(target, channels)));
  const double pixels = real(rows * columns) / tiles;
  const double vectors = real(ceil_div(channels, target.lanes));
  const double arithmetic = std::max(
      {cost * pixels * vectors / kIssueRate, (pixels + vectors) / kIssueRate, kFmaLatency});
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
                        const Cpu& cpu) {
  const double one_run = over_blocks(panels.run, panels.size, [&](int64_t channels) {
    if (panels.reduction == Reduction::window) {
      return window_cycles(panels, channels, columns, depth);
    }
    if (panels.reduction == Reduction::dot) {
      return dot_cycles(channels, columns, depth, cpu.target);
    }
    if (panels.uses_matrices) return matrix_cycles(panels, channels, rows, columns, depth);
    return gemm_cycles(channels, rows, columns, depth, product_cost(panels.product, cpu),
                       cpu.target);
  });
  return one_run * real(panels.channels / panels.run) + kCallCycles * real(panels.count());
}

}  // namespace tilefold::impl::conv

#include "ops/conv/planning/cost_terms.hpp"

#include "kernels/reduce/gemm.hpp"
#include "kernels/reduce/matrix_gemm.hpp"
#include "kernels/reduce/window.hpp"

namespace tilefold::impl::conv {
namespace {

// In FMAs.
double product_cost(Product product, const Cpu& cpu) {
  return product == Product::s16 && !cpu.target.has_u8s8 ? 2 : 1;
}

// A multiplication of matrices starts every 16 cycles, if the loads keep up: each takes 10 or so.
double matrix_cycles(int64_t channels, int64_t positions, double steps) {
  constexpr double kStoreCycles = 24;
  constexpr double kEpilogueCycles = 3;  // A vector.
  constexpr int64_t kStrip = jit::MatrixShape::kMost;
  const int64_t vectors = ceil_div(channels, kStrip);
  const double products = over_blocks(ceil_div(positions, kStrip), 2, [&](int64_t strips) {
    return over_blocks(vectors, 2, [&](int64_t across) {
      const double sums = real(strips * across);
      return steps * (12 * sums + 7 * real(strips + across)) + sums * kStoreCycles;
    });
  });
  // The last tile's epilogue has nothing to hide behind.
  const double epilogue = real(vectors) * kEpilogueCycles;
  return std::hypot(products, real(positions) * epilogue) +
         real(std::min(positions, kMatrixTilePixels)) * epilogue;
}

double gemm_cycles(int64_t channels, int64_t rows, int64_t columns, double depth, double cost,
                   const Target& target) {
  constexpr double kWeightStall = 1.0 / 128;  // Cycles a byte of weights, even when prefetched.
  const double tiles = real(ceil_div(columns, gemm_tile_pixels(target, channels)));
  const double pixels = real(rows * columns) / tiles;
  const double vectors = real(ceil_div(channels, target.lanes));
  const double multiplying = cost * pixels * vectors * target.vector_cycles;
  const double loading = pixels + vectors * target.vector_cycles;
  const double arithmetic = std::max(std::max(multiplying, loading) / kIssueRate, kFmaLatency);
  const double step = arithmetic + bytes(vectors * target.lanes) * kWeightStall;
  return tiles * (depth * step + target.vector_cycles * pixels * vectors + 20);
}

double window_cycles(const Panels& panels, int64_t channels, int64_t columns, double depth) {
  const int64_t at_once = window_groups(panels.lanes, panels.group_inputs, panels.group_outputs);
  const double vectors = real(ceil_div(channels / panels.group_outputs, at_once));
  return vectors * (depth + 2) * std::max(real(columns), kFmaLatency);
}

double dot_cycles(const Panels& panels, int64_t channels, int64_t columns, double depth) {
  constexpr double kAddingLanes = 10;
  const double loads = 1 / real(std::min<int64_t>(panels.row_taps, 3));
  return real(columns) *
         (depth / real(panels.lanes) * (real(channels) + loads) / kIssueRate + kAddingLanes);
}

}  // namespace

double share_inside(const Axis& axis) {
  if (!axis.is_padded()) return 1;
  const int64_t samples = std::min<int64_t>(axis.taps, 15);
  double inside = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t tap = (2 * i + 1) * axis.taps / (2 * samples);
    inside += real(axis.positions_inside({0, axis.output}, tap).size());
  }
  return inside / real(samples) / real(axis.output);
}

double reduction_cycles(const Panels& panels, int64_t rows, int64_t columns, double depth,
                        const Cpu& cpu) {
  const double one_run = over_blocks(panels.run, panels.size, [&](int64_t channels) {
    if (panels.reduction == Reduction::window) {
      return cpu.target.vector_cycles * window_cycles(panels, channels, columns, depth);
    }
    if (panels.reduction == Reduction::dot) {
      return cpu.target.vector_cycles * dot_cycles(panels, channels, columns, depth);
    }
    if (panels.uses_matrices) {
      return matrix_cycles(channels, rows * columns, depth / real(panels.step));
    }
    return gemm_cycles(channels, rows, columns, depth, product_cost(panels.product, cpu),
                       cpu.target);
  });
  return one_run * real(panels.channels / panels.run) + kCallCycles * real(panels.count());
}

}  // namespace tilefold::impl::conv

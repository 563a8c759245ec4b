// The planner's choices for a weight gradient: how its sum is cut, and how tasks share it.
#pragma once

#include <optional>

#include "ops/conv/gradient/problem.hpp"
#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/weights/panels.hpp"

namespace tilefold::impl::conv {

// Pixels, or Winograd's tiles, are summed a block at a time, the blocks of a slice one after
// another, and then the slices. That order fixes the results' bits, so no thread count sways it.
struct GradientOrder {
  std::optional<Tile> tile{};

  // If staged, each block is a slice, and they take turns. The same slices give the same bits if
  // they are fused.
  Schedule schedule = Schedule::fused;

  Point block{1, 1, 1, 1};  // A direct block, in the axes of with_long_rows(problem).
  int64_t tiles = 1;        // The tiles in a block of Winograd's.
  int64_t slices = 1;
  bool skips_columns = false;  // See DirectScheme.
  bool in_pairs = false;       // It multiplies pairs of bf16 pixels as they are.

  // If they are not 0, it skips the input's zeros, so many outputs by so many pixels at a time.
  // That leaves the bits alone.
  int64_t sparse_panel = 0;
  int64_t sparse_chunk = 0;

  bool operator==(const GradientOrder&) const = default;
};

// A slice with very many blocks is summed in stretches of them, which are added up with
// compensation.
constexpr int64_t kStretchBlocks = 512;

inline bool has_stretches(int64_t blocks, const GradientOrder& order) {
  return ceil_div(blocks, order.slices) > kStretchBlocks;
}

inline Panels gradient_panels(const Problem& problem, const GradientOrder& order, const Cpu& cpu) {
  Panels panels(problem, cpu);
  panels.converts_input = panels.converts_input || order.in_pairs;
  if (order.sparse_panel > 0) {
    panels.size = order.sparse_panel;
    panels.per_run = panels.run / panels.size;
  }
  return panels;
}

// A task sums one slice for some channels of one group, or, if it is direct, for several groups.
struct GradientScheme {
  GradientOrder order;
  int64_t inputs = 1;
  int64_t panels = 1;
  int workers = 1;
  double cycles = 0;
  int64_t scratch_bytes = 0;  // It is an estimate, for one worker.

  // Gives the copies of the gradient that are kept in scratch until they are added up.
  int64_t copies() const {
    if (order.slices == 1) return 0;
    return order.schedule == Schedule::staged ? 1 : order.slices;
  }
};

// Whether the GEMM finds these rows of the outputs' gradient in L1 each time it comes back to them.
inline bool fits_l1(int64_t rows, int64_t width, const Cpu& cpu) {
  // The input passes through at a line for each row, which counts where a row is no longer.
  return rows * std::max(width, 2 * kLineFloats) * kFloatBytes <= cpu.tuning.l1_bytes * 7 / 8;
}

// Whether rows of this width, at this stride, can use only some of L1's sets.
inline bool crowds_l1(int64_t stride, int64_t width) {
  constexpr int64_t kWayFloats = 1024;
  return std::gcd(stride, kWayFloats) > std::max(width, kLineFloats);
}

// The channels of one task.
struct GradientPart {
  Range panels;
  Range inputs;  // They count from the start of the group.
};

class GradientParts {
 public:
  GradientParts(const Panels& panels, const GradientScheme& scheme)
      : per_run_(scheme.panels > panels.per_run ? panels.count() : panels.per_run),
        all_inputs_(panels.group_inputs),
        panels_(scheme.panels),
        inputs_(scheme.inputs),
        counts_{1, panels.count() / per_run_, ceil_div(per_run_, panels_),
                ceil_div(all_inputs_, inputs_)} {}

  int64_t count() const { return volume(counts_); }

  GradientPart operator[](int64_t index) const {
    const auto [unused, run, sweep, piece] = unravel(index, counts_);
    const Range panels = nth_block(per_run_, panels_, sweep);
    return {{run * per_run_ + panels.begin, run * per_run_ + panels.end},
            nth_block(all_inputs_, inputs_, piece)};
  }

 private:
  int64_t per_run_;
  int64_t all_inputs_;
  int64_t panels_;
  int64_t inputs_;
  Point counts_;
};

}  // namespace tilefold::impl::conv

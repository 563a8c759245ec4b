// Records the innermost work of a GEMM: the K steps of one register tile.
#pragma once

#include <optional>
#include <span>

#include "jit/builder.hpp"

namespace tilefold::impl {

// Each step is sums[i][j] += (a word of row i) * (vector j of the weights).
struct GemmSteps {
  std::span<const jit::Vec> sums;
  std::span<const std::optional<jit::Address>> rows;  // An absent row is left alone.
  jit::Address weights;
  Product product = Product::f32;
  int last_lanes = jit::kMaxLanes;  // Of the last vector of weights, it reads no more.

  // Several steps take each row's next words, and weights that are so many bytes apart.
  int count = 1;
  int64_t weight_step = 0;
};

// Gives the most steps that `accumulate_tile` takes at once.
inline int most_gemm_steps(const Target& target) {
  return target.multiplies_lanes ? target.lanes : 1;
}

// Gives the most rows of a tile this wide for which there are registers for so many steps.
int64_t most_rows_for_steps(const Target& target, int64_t vectors);

void accumulate_tile(jit::Builder& k, const GemmSteps& steps);

}  // namespace tilefold::impl

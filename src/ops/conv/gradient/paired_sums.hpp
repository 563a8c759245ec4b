// Sums a direct weight gradient on a CPU that multiplies bf16. Its products take two neighbours
// along the sum, which here are pixels, so each block's operands are laid out again in pairs. That
// makes an ordinary GEMM of it, for vectors and matrices alike.
#pragma once

#include "ops/conv/gradient/direct_sums.hpp"

namespace tilefold::impl::conv {

// Cuts the sum over a block's pairs into equal steps. Zeros fill the last.
struct PairSteps {
  explicit PairSteps(const Point& block)
      : step(even_block(ceil_div(volume(block), 2), jit::MatrixShape::kMost)),
        words(words_for(volume(block))) {}

  int64_t words_for(int64_t pixels) const { return round_up(ceil_div(pixels, 2), step); }

  int64_t step;
  int64_t words;  // The pairs of a whole block.
};

// Gives the panels as its GEMM sees them.
Panels paired_panels(Panels panels, const PairSteps& steps, const Cpu& cpu);

}  // namespace tilefold::impl::conv

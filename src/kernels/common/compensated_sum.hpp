// Adds with Kahan's summation, whose error does not grow with the number of terms. It costs too
// much for every term of a long sum, so its terms are the plain sums of blocks.
#pragma once

#include "jit/kernel.hpp"

namespace tilefold::impl {

// Records total += term, for a vector in memory. `excess` keeps what rounding has added to the
// total. Both start at 0.
void add_compensated(jit::Builder& k, jit::Address total, jit::Address excess, jit::Vec term);

struct CompensatedSumArguments {
  const float* terms;
  float* totals;
  float* excesses;
  int64_t vectors;
};

using CompensatedSum = jit::Kernel<CompensatedSumArguments>;

CompensatedSum generate_compensated_sum(const Target& target);

}  // namespace tilefold::impl

// Adds rows of floats up: pixels into a bias gradient, and partial sums into their total.
#pragma once

#include "jit/kernel.hpp"

namespace tilefold::impl {

struct RowSumArguments {
  const void* rows;
  int64_t count;
  int64_t row_bytes;  // The distance from one row to the next.
  float* total;       // The sum of the rows, taken in order, is added to it.
};

using RowSum = jit::Kernel<RowSumArguments>;

RowSum generate_row_sum(const Target& target, int64_t floats, Type type = Type::f32);

}  // namespace tilefold::impl

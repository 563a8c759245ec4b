// Generates the epilogue as a kernel of its own, for sums that wait in memory.
#pragma once

#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"

namespace tilefold::impl {

struct FinishArguments {
  const float* sums;
  void* const* tensors;  // A pointer for each of the epilogue's tensors.
  int64_t sheets;
  int64_t rows;
};

// The sums are in the order [sheet][row][column][vector].
struct FinishShape {
  int64_t channels = 1;
  int64_t columns = 1;
  int64_t row_pixels = 1;  // The pixels from one row of sums to the next.
  int64_t sheet_rows = 1;  // The rows from one sheet to the next.
};

using Finish = jit::Kernel<FinishArguments>;

Finish generate_finish(const Target& target, const FinishShape& shape, const Epilogue& epilogue);

}  // namespace tilefold::impl

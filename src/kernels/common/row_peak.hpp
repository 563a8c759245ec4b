// Finds the largest magnitude in each column of some dense rows of floats.
#pragma once

#include "jit/kernel.hpp"

namespace tilefold::impl {

struct RowPeakArguments {
  const float* rows;
  int64_t count;
  float* peaks;  // Each is raised to its column's largest magnitude times `weight`, or to NaN.
  float weight = 1;
};

using RowPeak = jit::Kernel<RowPeakArguments>;

// A row is a few whole vectors.
RowPeak generate_row_peak(const Target& target, int64_t floats);

}  // namespace tilefold::impl

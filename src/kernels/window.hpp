// The window kernel: each lane sums its own channel over a window, as a depthwise convolution does.
#pragma once

#include "base/arithmetic.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/reduce.hpp"

namespace tilefold::impl {

constexpr int64_t kWindowTilePixels = 7;

// One row of output. Each entry of the tap table stands for `width` taps along the row, which are
// unrolled so that neighbouring outputs share their loads.
struct Window {
  int64_t columns = 1;
  int64_t channels = 1;
  int64_t width = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  // The input columns that exist, counted from the first output's first tap. The rest are padding,
  // which is left out of the sums. Each tile that meets some is generated on its own.
  Range inside{0, kHuge};

  // In floats.
  int64_t column_stride = 0;  // Of the input.
  int64_t tap_stride = 0;     // Of the weights, which are rounded up to whole vectors.
};

ReduceKernel generate_window(const Target& target, const Window& window, const Epilogue& epilogue);

}  // namespace tilefold::impl

// Generates the window kernel's adjoint, which sums the gradient of narrow groups' weights. Several
// rows of taps have their sums in registers while a tile of pixels passes.
#pragma once

#include "kernels/reduce/window.hpp"

namespace tilefold::impl {

// How a call goes on from its first row of pixels and its first row of taps.
struct WindowRows {
  int64_t input_stride = 0;  // The bytes from one row of outputs to the next, in the input.
  Epilogue::Access gradient{};
  int64_t tap_rows = 1;
  Tap tap_step{};
};

// A call reads `tap_count` rows of the outputs' gradient from tensors[0], and adds the weights'
// gradient to `weights`. It makes window_prefetch_steps for each row of pixels and of taps.
ReduceKernel generate_window_gradient(const Target& target, const Window& window,
                                      const WindowRows& rows, const PrefetchPaces& fastest);

}  // namespace tilefold::impl

// The GEMM's second main loop, for a target with matrix registers. It feeds the same epilogue.
#pragma once

#include "kernels/gemm.hpp"

namespace tilefold::impl {

// It sums two strips of pixels at once.
constexpr int64_t kMatrixTilePixels = int64_t{2} * jit::MatrixShape::kMost;

// The words that one multiplication takes of this depth.
constexpr int64_t matrix_step(int64_t depth) {
  int64_t step = std::min<int64_t>(depth, jit::MatrixShape::kMost);
  while (depth % step != 0) --step;
  return step;
}

// How many prefetch steps a call makes for each tap. `step` divides the depth.
int64_t matrix_prefetch_steps(const Gemm& gemm, int64_t step);

// The GEMM must end in the epilogue. The kernel configures the matrices unless the call's
// `matrix_shape` says that they suit it, and leaves them so.
ReduceKernel generate_matrix_gemm(const Target& target, const Gemm& gemm, int64_t step,
                                  const PrefetchPaces& fastest, const Epilogue& epilogue);

// Ends the calls of a task, so that the thread's state is small again.
ReduceKernel generate_matrix_release(const Target& target);

}  // namespace tilefold::impl

// Generates the GEMM for a target with matrix registers. It ends in the same epilogue.
#pragma once

#include "kernels/reduce/gemm.hpp"

namespace tilefold::impl {

// It sums two strips of pixels at once, each the rows of a matrix.
constexpr int64_t kMatrixTilePixels = int64_t{2} * jit::MatrixShape::kMost;

// Gives the words that one multiplication takes of this depth.
constexpr int64_t matrix_step(int64_t depth) {
  int64_t step = std::min<int64_t>(depth, jit::MatrixShape::kMost);
  while (depth % step != 0) --step;
  return step;
}

// A multiplication takes as long for one pixel as for 16, so strips run on from row to row, over
// idle positions. The GEMM's row stride must be a multiple of its column stride, and all that lies
// between its rows readable. It must end in the epilogue.
struct MatrixGemm : Gemm {
  int64_t step = 1;        // It divides the depth.
  int64_t usual_taps = 1;  // The taps in a usual call. It only paces the epilogue.
  // The words from one vector of weights to the next.
  int64_t vector_stride = jit::MatrixShape::kMost;

  int64_t pitch() const { return rows > 1 ? row_stride / column_stride : columns; }
  int64_t positions() const { return (rows - 1) * pitch() + columns; }
};

// Gives how many prefetch steps a call makes for each tap.
int64_t matrix_prefetch_steps(const MatrixGemm& gemm);

// The kernel configures the matrices unless the call's `matrix_shape` says that they suit it, and
// leaves them so. It spoils the call's `input`.
ReduceKernel generate_matrix_gemm(const Target& target, const MatrixGemm& gemm,
                                  const PrefetchPaces& fastest, const Epilogue& epilogue);

// This kernel releases the matrices after a task, so that the thread's state is small again.
ReduceKernel generate_matrix_release(const Target& target);

}  // namespace tilefold::impl

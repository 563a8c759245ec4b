// Generates the product of pixels and weights that leaves out the inputs that are 0. It takes one
// pixel at a time by several panels, and adds in the GEMM's order, so the bits are the GEMM's.
#pragma once

#include "jit/kernel.hpp"

namespace tilefold::impl {

struct SparseArguments {
  const void* input;
  const int64_t* list;  // For each pixel, a count, and then the byte offset of each input to take.
  const void* weights;  // They are in the order [panel][input][width].
  const void* next_weights;  // For prefetching.
  float* sums;               // It adds to them. They are in the order [pixel][panel][width].
  int64_t pixels;
};

// The strides count floats.
struct SparseShape {
  int64_t panels = 1;
  int64_t width = 1;  // Whole vectors.
  int64_t pixel_stride = 0;
  int64_t panel_stride = 0;
};

using SparseKernel = jit::Kernel<SparseArguments>;

SparseKernel generate_sparse_product(const Target& target, const SparseShape& shape);

}  // namespace tilefold::impl

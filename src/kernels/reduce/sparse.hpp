// Generates the GEMM that leaves out the inputs that are 0, and the kernel that finds them. It
// takes one pixel by several panels, and adds in the dense GEMM's order. So with finite weights the
// sums are the same, but for the sign of a 0.
#pragma once

#include "kernels/common/epilogue.hpp"
#include "kernels/reduce/reduce.hpp"

namespace tilefold::impl {

// A chunk is some neighbouring inputs of a pixel. Its weights stay in L1 while the pixels pass.
struct Chunk {
  static constexpr int64_t kMostInputs = 64;

  uint64_t mask = 0;  // It has a bit for each input that is not 0.
  const void* inputs = nullptr;
};

// The strides count floats, or chunks.
struct Listing {
  int64_t inputs = 1;        // Of each pixel.
  int64_t chunk_inputs = 1;  // Whole vectors.
  int64_t pixel_stride = 0;
  int64_t chunk_stride = 0;  // From one of a pixel's chunks to its next. Pixels' are adjacent.
};

struct ListArguments {
  const void* input;
  Chunk* chunks;
  int64_t pixels;
};

using ListKernel = jit::Kernel<ListArguments>;

ListKernel generate_listing(const Target& target, const Listing& listing);

struct SparseGemm {
  int64_t channels = 1;  // They are cut into panels, whose weights are [input][width].
  int64_t width = 1;     // Whole vectors. The last panel may have fewer.
  int64_t chunk_inputs = 1;
  int64_t panel_stride = 0;  // In floats.

  // The most bytes that it is asked to prefetch for each pixel.
  int64_t weight_pace = 0;  // In each panel.
  int64_t input_pace = 0;
};

struct SparseArguments {
  const Chunk* chunks = nullptr;  // One for each pixel, and one more that only guides a prefetch.
  int64_t pixels = 0;

  // The weights of the chunk's first input: in the first panel, and in a narrower last one.
  const Word* weights = nullptr;
  const Word* last_weights = nullptr;

  // As for ReduceArguments. The partial sums are [pixel][channels, rounded up to whole vectors].
  float* partial = nullptr;
  int64_t resume = 0;
  int64_t finish = 1;
  void* const* tensors = nullptr;

  // The kernel moves these on.
  Prefetch next_weights{};
  Prefetch next_input{};
};

using SparseKernel = jit::Kernel<SparseArguments>;

SparseKernel generate_sparse_gemm(const Target& target, const SparseGemm& gemm,
                                  const Epilogue& epilogue);

}  // namespace tilefold::impl

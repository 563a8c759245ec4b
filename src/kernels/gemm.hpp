// Batch-reduce GEMM. Pixels are its M, output channels its N and `depth` its K.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/reduce.hpp"

namespace tilefold::impl {

struct Gemm {
  // The pixels of one call. Several rows must fit one register tile together.
  int rows = 1;
  int64_t columns = 1;

  // A tap's weights are [depth][channels, rounded up to whole vectors], and so are the partial
  // sums of a pixel.
  int channels = 1;
  int64_t depth = 1;

  // Of the input, in floats. Along the depth it is contiguous.
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  bool resumable = false;  // Whether it heeds `resume` and `finish`.

  std::array<int64_t, kPrefetchStreams> fastest_prefetch{};  // Bytes a step. 0: no such stream.
};

// The most pixels in a register tile that is this wide.
int gemm_tile_pixels(const Target& target, int64_t channels);

// How many prefetch steps a call makes for each tap.
int64_t gemm_prefetch_steps(const Target& target, const Gemm& gemm);

ReduceKernel generate_gemm(const Target& target, const Gemm& gemm, const Epilogue& epilogue);

}  // namespace tilefold::impl

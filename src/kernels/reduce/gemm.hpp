// Generates the batch-reduce GEMM. Pixels are its M, output channels its N and `depth` its K. Its
// operands are words, each of which may hold several input channels. In a weight gradient, input
// channels take the place of pixels, and pixels that of the depth.
#pragma once

#include "base/cpu.hpp"
#include "kernels/common/epilogue.hpp"
#include "kernels/reduce/reduce.hpp"

namespace tilefold::impl {

// What becomes of the sums.
enum class Ending {
  epilogue,
  as_told,  // The call's `resume` and `finish` decide.
  partial,  // They start from 0 and go to `partial`, added to it if the call says `resume`.
};

struct Gemm {
  // The pixels of one call. Several rows must fit one register tile together.
  int rows = 1;
  int64_t columns = 1;

  // A tap's weights are [depth][channels, rounded up to whole vectors], and so are the partial
  // sums of a pixel.
  int channels = 1;
  int64_t depth = 1;
  TapRow taps{};

  // The input's strides, in words.
  int64_t row_stride = 0;
  int64_t column_stride = 0;  // From output to output.
  int64_t tap_stride = 0;
  int64_t depth_stride = 1;
  // The usual distance between the table's entries. It only guides prefetching.
  std::optional<int64_t> entry_stride{};

  int64_t weight_tap_stride = 0;

  // The strides of the weights along the depth and of the partial sums along the pixels, if they
  // are not dense. Nothing past the channels is touched then.
  std::optional<int64_t> weight_stride{};
  std::optional<int64_t> partial_stride{};

  Ending ending = Ending::epilogue;
  bool weights_stay_in_l1 = false;        // Or they get there in time unasked.
  int64_t prefetched_apart = kLineBytes;  // See PrefetchStreams.

  Product product = Product::f32;
  bool has_start = false;      // The sums start from the call's `start`, not from 0.
  bool unsigns_zeros = false;  // Ending::partial leaves +0 for -0.

  // A sum of one tap may have extra rows of weights, which are added as it finishes. Their list has
  // 64-bit entries: their number, and then each one's offset in a pixel of input, in bytes.
  struct Extras {
    int64_t list;  // These count rows from the call's weights.
    int64_t rows;
  };
  std::optional<Extras> extras{};
};

// With less depth than this, prefetching the weights costs more than it saves.
constexpr int64_t kShallowDepth = 32;

// Gives the most pixels in a register tile that is this wide.
int gemm_tile_pixels(const Cpu& cpu, int64_t channels);

// Gives the most that the registers could hold, which may be more than is fast.
int64_t gemm_most_columns(const Cpu& cpu, int64_t channels);

// Gives how many prefetch steps a call makes for each entry of the table.
int64_t gemm_prefetch_steps(const Cpu& cpu, const Gemm& gemm);

ReduceKernel generate_gemm(const Cpu& cpu, Gemm gemm, const PrefetchPaces& fastest,
                           const Epilogue& epilogue = {});

}  // namespace tilefold::impl

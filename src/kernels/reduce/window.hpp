// Generates the window kernel, in which each lane sums one output channel over a window. It serves
// depthwise convolution, and groups so narrow that a vector holds several, whose inputs are
// shuffled into the lanes.
#pragma once

#include "base/arithmetic.hpp"
#include "kernels/common/epilogue.hpp"
#include "kernels/reduce/reduce.hpp"

namespace tilefold::impl {

// Gives the pixels in a register tile. A long row of taps waits for its sums' latency, and a short
// one for its many streams of input.
inline int64_t window_tile_pixels(const Target& target, int64_t row_taps) {
  return row_taps > 4 ? target.tile_vectors() / 2 * 7 : 7;
}

// Gives the groups in one vector, which must hold their inputs as well as their outputs.
constexpr int64_t window_groups(int64_t lanes, int64_t group_inputs, int64_t group_outputs) {
  return lanes / std::max(group_inputs, group_outputs);
}

// One row of output. Its row of taps is unrolled, so that neighbouring outputs share their loads.
struct Window {
  int64_t columns = 1;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  TapRow taps{};

  // The strides are in elements. Weights are [tap][input of the group][output].
  int64_t column_stride = 0;
  int64_t weight_row_stride = 0;
  int64_t weight_tap_stride = 0;

  Type input_type = Type::f32;  // f32 is also any word that is taken as it is.
  Product product = Product::f32;

  // The call's `start` is added to each pixel of input. A group must have as many inputs as
  // outputs.
  bool has_offsets = false;
};

// Gives the places at which the lanes of so many groups find one input of their own group, unless
// that is in the lane itself.
std::optional<jit::Vec> window_lanes(jit::Builder& k, const Window& window, int64_t groups,
                                     int64_t group_input);

// Gives how many prefetch steps a call makes for each entry of the table.
int64_t window_prefetch_steps(const Target& target, const Window& window);

ReduceKernel generate_window(const Target& target, const Window& window,
                             const PrefetchPaces& fastest, const Epilogue& epilogue);

}  // namespace tilefold::impl

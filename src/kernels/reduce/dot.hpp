// Generates the dot kernel, for so few output channels that they would leave most of a vector idle.
// It has input channels in the lanes, and adds the lanes up at the end.
#pragma once

#include "kernels/common/epilogue.hpp"
#include "kernels/reduce/reduce.hpp"

namespace tilefold::impl {

constexpr int kMostDotChannels = 4;

// One row of output. A tap's weights are [channel][depth]. Its row of taps is unrolled, so that
// neighbouring outputs share their loads.
struct Dot {
  int64_t columns = 1;
  int channels = 1;
  int64_t depth = 1;
  TapRow taps{};

  // The strides are in floats.
  int64_t column_stride = 0;
  int64_t weight_tap_stride = 0;
  int64_t weight_channel_stride = depth;
};

int dot_tile_pixels(const Target& target, int64_t channels, int64_t row_taps);

// Gives how many prefetch steps a call makes for each tap.
int64_t dot_prefetch_steps(const Target& target, const Dot& dot);

ReduceKernel generate_dot(const Target& target, const Dot& dot, const PrefetchPaces& fastest,
                          const Epilogue& epilogue);

}  // namespace tilefold::impl

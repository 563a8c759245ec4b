// Generates the two kernels of a resize, whose pixels all have contiguous channels. A blend makes
// one row of the input's width from several, and a stretch brings a row to the output's width.
#pragma once

#include <array>

#include "base/arithmetic.hpp"
#include "jit/kernel.hpp"
#include "ops/resize/ruler.hpp"

namespace tilefold::impl::resize {

constexpr int kMostBlendedRows = 4;

// How the pixels of a row lie in memory.
struct RowLayout {
  int64_t pitch;  // In elements.
  Type type;

  int64_t pixel_bytes() const { return pitch * size_of(type); }
};

struct WeightedRows {
  std::array<const void*, kMostBlendedRows> starts;
  std::array<float, kMostBlendedRows> weights;
};

// Adds up the first `count` of some weighted rows, into dense f32.
class Blend {
 public:
  Blend(const Target& target, int64_t channels, int count, RowLayout from);

  void operator()(const WeightedRows& rows, float* to, int64_t pixels) const {
    const int64_t steps = quotient(pixels, step_pixels_);
    kernel_({rows, to, steps, pixels - steps * step_pixels_});
  }

 private:
  struct Arguments {
    WeightedRows rows;
    float* to;
    int64_t steps;
    int64_t rest;  // The single pixels that follow the steps.
  };

  int64_t step_pixels_;  // Dense pixels are taken together, so that they fill whole vectors.
  jit::Kernel<Arguments> kernel_;
};

struct StretchArguments {
  const void* from;
  int64_t first;  // The index of the input that `from` points to.
  void* to;
  const Sources* sources;  // For each output.
  int64_t pixels;
};

using Stretcher = jit::Kernel<StretchArguments>;

// Unless it is linear, it copies each output's first source, and between equal types keeps every
// bit.
Stretcher generate_stretch(const Target& target, int64_t channels, bool is_linear, RowLayout from,
                           RowLayout to);

}  // namespace tilefold::impl::resize

// An Axis describes a sliding window along one axis, as in convolution or pooling. It says which
// input each output reads at each tap.
#pragma once

#include <numeric>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "ops/core/pixels.hpp"

namespace tilefold::impl {

struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  // The padding before the input, which is negative if it crops. The sizes imply the padding after.
  int64_t padding = 0;

  // A transposed convolution interleaves this many ordinary ones, its phases, and shares its taps
  // out among them. Positions and `output` count the outputs of one phase: position q of phase r is
  // element q * phases + r of the tensor. The last `short_phases` lack their last position.
  int64_t phases = 1;
  int64_t short_phases = 0;

  // Gives the input that a position reads at a tap. An index outside [0, input) is padding.
  int64_t source(int64_t position, int64_t tap) const {
    const int64_t shift = tap * dilation - padding;
    if (phases == 1) return position * stride + shift;
    return position + (shift > 0 ? ceil_div(shift, phases) : shift / phases);
  }
  // Gives the length of input, with its padding, that so many adjacent positions read.
  int64_t span(int64_t outputs) const { return source(outputs - 1, taps - 1) - source(0, 0) + 1; }
  Range taps_inside(int64_t position) const {
    const int64_t first = (position * stride + 1) * phases - 1 - padding;
    return steps_inside(first, dilation, taps, input * phases);
  }
  // Gives those of `positions`, counted from their first, at which the tap does not read padding.
  Range positions_inside(Range positions, int64_t tap) const {
    return steps_inside(source(positions.begin, tap), stride, positions.size(), input);
  }
  bool is_padded() const { return source(0, 0) < 0 || source(output - 1, taps - 1) >= input; }

  int64_t phase_of(int64_t tap) const { return source(0, tap) * phases + padding - tap * dilation; }
  int64_t taps_apart() const { return phases / std::gcd(phases, dilation); }  // In one phase.
  int64_t taps_in_phase(int64_t first_tap = 0) const {
    return ceil_div(taps - first_tap, taps_apart());
  }
  int64_t positions(int64_t phase) const {
    return output - (phase < phases - short_phases ? 0 : 1);
  }
  int64_t elements() const { return output * phases - short_phases; }
  Range elements(Range range) const {
    return {range.begin * phases, std::min(elements(), range.end * phases)};
  }

  // Gives the axis of the data gradient, which has the taps in reverse.
  Axis transposed() const {
    const int64_t rounds = ceil_div(input, stride);
    return {.input = output,
            .output = rounds,
            .taps = taps,
            .dilation = dilation,
            .padding = (taps - 1) * dilation - padding,
            .phases = stride,
            .short_phases = rounds * stride - input};
  }
};

// Gives one field of each axis.
inline Point along(const std::array<Axis, kAxes>& axes, int64_t Axis::*field) {
  return {axes[kBatch].*field, axes[kDepth].*field, axes[kHeight].*field, axes[kWidth].*field};
}

// Refuses a window's size, stride, dilation or padding that is out of range.
inline void validate_option(const char* name, int64_t value, int64_t least, int axis) {
  constexpr int64_t kMaxOption = (int64_t{1} << 31) - 1;
  if (value < least || value > kMaxOption) {
    refuse(name, " is ", value, " on spatial axis ", axis, ", but it must be from ", least, " to ",
           kMaxOption);
  }
}

}  // namespace tilefold::impl

// One convolution, validated and in the single form that planning and the plans know.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/float_mode.hpp"
#include "base/quantization.hpp"
#include "ops/core/axis.hpp"
#include "ops/core/plan.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl::conv {

// Where the caller's weights lie, in elements.
struct WeightLayout {
  Point taps{1, 1, 1, 1};
  Strides strides;  // Of the taps, and of a group's inputs.
  int64_t output = 0;
  int64_t group = 0;
  bool flipped = false;  // The problem's taps are the caller's in reverse.

  // The first weight of an output channel.
  template <class Void>
  Void* filter(Void* weights, int64_t channel, int64_t group_outputs) const {
    const int64_t offset = channel / group_outputs * group + channel % group_outputs * output;
    return moved(weights, offset * size_of(strides.type));
  }
};

// A sum that underflows to -0 stays so if a plan leaves padding out, and becomes +0 if it adds it.
// So that plans agree in every bit, a padded problem adds +0 first of all.
constexpr PostOp kUnsignZeros{PostOpKind::linear, 1, 0};

struct Problem : Destination {
  std::array<Axis, kAxes> axes;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  bool needs_gemm = false;  // Winograd needs outputs in the lanes, and panels within groups.

  Type weight_type = Type::f32;  // f32 wherever the products must be.
  bool has_input_zero_points = false;
  int64_t largest_sum = 0;  // That any input can make with these int8 weights.

  // Only finite weights may either meet the padding or leave it out: 0 times infinity is NaN.
  // The padding of a transposed convolution is ours, and that of any other is the caller's zeros.
  bool finite_weights = true;
  bool transposed = false;

  std::optional<WeightLayout> given_weights;  // If they come with each call.
  Strides input;
  bool has_bias = false;  // It is the first operand, and one of the post-ops adds it.

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t output_channels() const { return groups * group_outputs; }
  int64_t depth() const { return volume(along_axes(&Axis::taps)) * group_inputs; }
  bool is_int8() const { return weight_type == Type::s8; }
  bool is_padded() const { return std::ranges::any_of(axes, &Axis::is_padded); }
  bool must_skip_padding() const { return transposed && !finite_weights && is_padded(); }
  // What a box, or a block, covers of the output with all its phases.
  Box elements_of(Box box) const {
    for (int i = 0; i < kAxes; ++i) box[i] = axes[i].elements(box[i]);
    return box;
  }
  Point elements_of(Point block) const {
    for (int i = 0; i < kAxes; ++i) block[i] = axes[i].elements({0, block[i]}).size();
    return block;
  }

  // On each axis. They are numbered by their first tap.
  Point phases_with_taps() const {
    Point counts;
    for (int i = 0; i < kAxes; ++i) counts[i] = std::min(axes[i].taps, axes[i].taps_apart());
    return counts;
  }

  Point along_axes(int64_t Axis::*field) const { return along(axes, field); }
};

// The same problem with rows as long as they can be: idle axes are dropped, and a 1x1 convolution
// of dense tensors becomes one row.
Problem with_long_rows(Problem problem);

// An empty batch becomes one of 1, so that it asks for the scratch that any other would.
template <class AnyProblem>
AnyProblem with_a_sample(AnyProblem problem) {
  if (problem.axes[kBatch].output == 0) problem.axes[kBatch] = {};
  return problem;
}

// With dense channels-last tensors and no post-ops.
Problem in_plain_form(Problem problem);

// The memory of one call.
struct Pointers : Extras {
  const void* input = nullptr;
  void* given_weights = nullptr;  // Or their gradient.
  void* bias_gradient = nullptr;

  // For int8: the call's scales and zero points, and what a Quantizer makes of them.
  const Quantizations* quantization = nullptr;
  const int32_t* input_offsets = nullptr;
  const uint8_t* padding = nullptr;
  const int32_t* starts = nullptr;
};

}  // namespace tilefold::impl::conv

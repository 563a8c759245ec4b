// A problem is one convolution with its shapes and layouts, validated and brought to the single
// form that the planner and the plans work on.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/quantization.hpp"
#include "ops/conv/prologue.hpp"
#include "ops/core/axis.hpp"
#include "ops/core/plan.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl {
class OutputTally;
}

namespace tilefold::impl::conv {

// The strides of the caller's weights, in elements.
struct WeightLayout {
  Point taps{1, 1, 1, 1};
  Strides strides;  // Of the taps, and of a group's inputs.
  int64_t output = 0;
  int64_t group = 0;
  bool flipped = false;  // The problem's taps are the caller's in reverse.

  // Gives the first weight of an output channel.
  template <class Void>
  Void* filter(Void* weights, int64_t channel, int64_t group_outputs) const {
    const int64_t offset = channel / group_outputs * group + channel % group_outputs * output;
    return moved(weights, offset * size_of(strides.type));
  }
};

// This post-op adds +0, which turns -0 into +0. A sum that underflows to -0 stays so if a plan
// skips the padding or other zeros, but becomes +0 if the plan adds them. So that all plans agree
// in every bit, a problem in which one may skip any has this as its first post-op.
constexpr PostOp kUnsignZeros{PostOpKind::linear, 1, 0};

struct Problem : Destination {
  std::array<Axis, kAxes> axes;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  bool needs_gemm = false;  // Winograd needs outputs in the lanes, and panels within groups.

  Type weight_type = Type::f32;  // f32 wherever the products must be.
  bool has_input_zero_points = false;
  bool splits_pairs = false;  // See weights/split_pairs.hpp.
  int64_t largest_sum = 0;    // The largest that any input can make with these int8 weights.

  // With finite weights, a plan may multiply the padding or skip it. With others it has no choice,
  // since 0 times infinity is NaN. An ordinary convolution's padding is zeros that the caller asked
  // for, and must be multiplied. A transposed one's is only our device, and must be skipped.
  bool finite_weights = true;
  bool transposed = false;

  std::optional<WeightLayout> given_weights;  // If they come with each call.
  bool stores_tiles = true;   // A layer that holds its weights also keeps them transformed.
  bool follows_relu = false;  // So the choice of algorithm may count on zeros in the input.
  Strides input;
  Prologue prologue;
  bool has_bias = false;  // It is the first operand, and one of the post-ops adds it.

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t output_channels() const { return groups * group_outputs; }
  int64_t depth() const { return volume(along_axes(&Axis::taps)) * group_inputs; }
  bool transforms_weights() const { return given_weights || !stores_tiles; }  // In each call.
  bool is_int8() const { return weight_type == Type::s8; }
  // Gives the type of the input once it has been through the prologue.
  Type value_type() const { return prologue.empty() ? input.type : Type::f32; }
  bool is_bf16() const { return value_type() == Type::bf16 && weight_type == Type::bf16; }
  bool is_padded() const { return std::ranges::any_of(axes, &Axis::is_padded); }
  bool unsigns_zeros() const;  // Whether its first post-op turns a sum of -0 into +0.
  bool must_skip_padding() const { return transposed && !finite_weights && is_padded(); }
  // These give the output pixels that a box or a block of positions covers with all its phases.
  Box elements_of(Box box) const {
    for (int i = 0; i < kAxes; ++i) box[i] = axes[i].elements(box[i]);
    return box;
  }
  Point elements_of(Point block) const {
    for (int i = 0; i < kAxes; ++i) block[i] = axes[i].elements({0, block[i]}).size();
    return block;
  }

  // Gives the number of phases that have taps, on each axis. They are numbered by their first tap.
  Point phases_with_taps() const {
    Point counts;
    for (int i = 0; i < kAxes; ++i) counts[i] = std::min(axes[i].taps, axes[i].taps_apart());
    return counts;
  }

  Point along_axes(int64_t Axis::*field) const { return along(axes, field); }
};

// Gives the same problem with rows as long as they can be. Axes with one output and one tap are
// dropped, and a 1x1 convolution of dense tensors becomes one row.
Problem with_long_rows(Problem problem);

// Turns an empty batch into a batch of 1, so that it asks for the scratch that any other would.
template <class AnyProblem>
AnyProblem with_a_sample(AnyProblem problem) {
  if (problem.axes[kBatch].output == 0) problem.axes[kBatch] = {};
  return problem;
}

// Gives the same problem with dense channels-last tensors, no prologue and no post-ops.
Problem in_plain_form(Problem problem);

// The pointers to all the data that a convolution's plan reads and writes in one call.
struct Pointers : Extras {
  const void* input = nullptr;
  void* given_weights = nullptr;  // Or their gradient.
  void* bias_gradient = nullptr;
  std::span<const Tensor> prologue_operands{};

  // For int8: the call's scales and zero points, and what a Quantizer makes of them.
  const Quantizations* quantization = nullptr;
  const int32_t* input_offsets = nullptr;
  const uint8_t* padding = nullptr;
  const int32_t* starts = nullptr;

  const OutputTally* tally = nullptr;  // If there is one, it must hear of each finished block.

  InputData input_data() const { return {input, prologue_operands, denormals}; }
};

}  // namespace tilefold::impl::conv

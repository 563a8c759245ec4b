#include "ops/conv/settings.hpp"

#include <cmath>

#include "base/error.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr int64_t kMaxOption = (int64_t{1} << 31) - 1;

void validate_option(const char* name, int64_t value, int64_t least, int axis) {
  if (value < least || value > kMaxOption) {
    refuse(name, " is ", value, " on spatial axis ", axis, ", but it must be from ", least, " to ",
           kMaxOption);
  }
}

void validate_weights(const Shape& weights, int64_t groups) {
  if (weights.rank < 3) {
    refuse("weights have shape ", weights,
           ", but they must be (O, I / groups, kernel...) with 1 to 3 kernel axes");
  }
  if (weights.elements() == 0) {
    refuse("weights have shape ", weights, ", but they must not be empty");
  }
  if (groups < 1) refuse("groups is ", groups, ", but it must be at least 1");
  if (weights[0] % groups != 0) {
    refuse("groups is ", groups, ", but it must divide the weights' ", weights[0],
           " output channels");
  }
}

void validate_post_op(const PostOpSetting& op, size_t index, const Shape& weights) {
  const std::string name = concat("post-op ", index);
  if (!is_known(op.kind)) refuse(name, " has the unknown kind ", static_cast<int64_t>(op.kind));
  if (std::isnan(op.alpha) || std::isnan(op.beta)) refuse(name, " has a parameter that is NaN");
  if (!op.operand) return;
  if (!takes_operand(op.kind)) refuse(name, " has an operand, but its kind takes none");
  // Only the channels are known before a call.
  const Shape& shape = op.operand->shape;
  const int channel_axis = shape.rank == 1 ? 0 : shape.rank - weights.rank + 1;
  if (shape.rank > weights.rank ||
      (channel_axis >= 0 && shape[channel_axis] != 1 && shape[channel_axis] != weights[0])) {
    refuse("the operand of ", name, " has shape ", shape,
           ", which does not broadcast to an output of rank ", weights.rank, " with ", weights[0],
           " channels");
  }
}

}  // namespace

void validate_layer(const Tensor& weights, const std::optional<Tensor>& bias,
                    const Settings& settings) {
  validate_weights(weights.shape, settings.groups);
  if (bias && bias->shape != Shape{1, {weights.shape[0]}}) {
    refuse("bias has shape ", bias->shape, ", but the weights have ", weights.shape[0],
           " output channels, so it must be (", weights.shape[0], ")");
  }
  for (int axis = 0; axis < weights.shape.rank - 2; ++axis) {
    validate_option("stride", settings.stride[axis], 1, axis);
    validate_option("dilation", settings.dilation[axis], 1, axis);
    validate_option("padding", settings.padding_before[axis], 0, axis);
    validate_option("padding", settings.padding_after[axis], 0, axis);
    if (settings.same_padding && settings.padding_before[axis] + settings.padding_after[axis] > 0) {
      refuse("padding is \"same\", so spatial axis ", axis, " must have no padding of its own");
    }
  }
  for (size_t i = 0; i < settings.post_ops.size(); ++i) {
    validate_post_op(settings.post_ops[i], i, weights.shape);
  }
  if (settings.algorithm == Algorithm::winograd) {
    if (const auto obstacle = winograd_obstacle(weights.shape, settings)) {
      refuse("algorithm is winograd, which ", *obstacle);
    }
  }
}

std::optional<std::string> winograd_obstacle(const Shape& weights, const Settings& settings) {
  const auto pair = [](const Settings::PerAxis& values) {
    return Shape{2, {values[0], values[1]}};
  };
  const Shape ones = pair({1, 1});
  if (weights.rank != 4) {
    return concat("needs a 2-D convolution, but this one is ", weights.rank - 2, "-D");
  }
  if (weights[2] != 3 || weights[3] != 3) {
    return concat("needs a 3x3 kernel, but the kernel is ", weights[2], "x", weights[3]);
  }
  if (pair(settings.stride) != ones) {
    return concat("needs stride 1, but stride is ", pair(settings.stride));
  }
  if (pair(settings.dilation) != ones) {
    return concat("needs dilation 1, but dilation is ", pair(settings.dilation));
  }
  if (settings.groups != 1) return concat("needs one group, but groups is ", settings.groups);
  return std::nullopt;
}

std::array<Axis, kAxes> resolve_axes(const Shape& weights, const Settings& settings,
                                     const Shape& input) {
  if (input.rank != weights.rank) {
    refuse("weights have shape ", weights, ", so the input needs ", weights.rank,
           " dimensions (N, C, spatial...), but its shape is ", input);
  }
  if (input[1] != weights[1] * settings.groups) {
    refuse("weights have ", weights[1], " input channels a group and groups is ", settings.groups,
           ", so the input needs ", weights[1] * settings.groups, " channels, but it has ",
           input[1]);
  }
  std::array<Axis, kAxes> axes;
  axes[kBatch].input = axes[kBatch].output = input[0];
  for (int i = 0; i < input.rank - 2; ++i) {
    Axis axis{input[i + 2],         1,
              weights[i + 2],       settings.stride[i],
              settings.dilation[i], settings.padding_before[i]};
    if (axis.input == 0) refuse("the input has shape ", input, ", but only its batch may be empty");
    const int64_t reach = capped_product(axis.taps - 1, axis.dilation) + 1;
    int64_t padding = axis.padding + settings.padding_after[i];
    if (settings.same_padding) {
      padding = std::max<int64_t>(
          (ceil_div(axis.input, axis.stride) - 1) * axis.stride + reach - axis.input, 0);
      axis.padding = padding / 2;
    }
    if (reach > axis.input + padding || reach > kHuge) {
      refuse("on spatial axis ", i, " the kernel spans ", reach, ", but the input of shape ", input,
             " has only ", axis.input + padding, " with its padding");
    }
    axis.output = (axis.input + padding - reach) / axis.stride + 1;
    // Neither matters then, and a huge one would only make offsets overflow.
    if (axis.output == 1) axis.stride = 1;
    if (axis.taps == 1) axis.dilation = 1;
    axes[problem_axis(input.rank, i)] = axis;
  }
  return axes;
}

Strides broadcast(const Tensor& operand, const Shape& shape, const std::string& name) {
  const int rank = operand.shape.rank;
  const int first = rank == 1 ? 1 : shape.rank - rank;
  Strides strides{.channel = shape[1] == 1 ? 1 : 0};
  for (int i = 0; i < rank; ++i) {
    const int axis = first + i;
    if (first < 0 || (operand.shape[i] != 1 && operand.shape[i] != shape[axis])) {
      refuse(name, " has shape ", operand.shape,
             ", which does not broadcast to the output's shape ", shape,
             rank == 1 ? " (one dimension means a value for each channel)" : "");
    }
    if (operand.shape[i] == 1) continue;
    (axis == 1 ? strides.channel
               : strides.pixel[axis == 0 ? kBatch : problem_axis(shape.rank, axis - 2)]) =
        operand.strides[i];
  }
  return strides;
}

}  // namespace tilefold::impl::conv

#include "ops/conv/settings.hpp"

#include <numeric>

#include "base/error.hpp"

namespace tilefold::impl::conv {
namespace {

void validate_weights(const Shape& weights, const Settings& settings) {
  if (weights.rank < 3) {
    refuse("weights have shape ", weights, ", but they must be ",
           settings.transposed ? "(I, O" : "(O, I",
           " / groups, kernel...) with 1 to 3 kernel axes");
  }
  if (weights.elements() == 0) {
    refuse("weights have shape ", weights, ", but they must not be empty");
  }
  if (settings.groups < 1) refuse("groups is ", settings.groups, ", but it must be at least 1");
  if (weights[0] % settings.groups != 0) {
    refuse("groups is ", settings.groups, ", but it must divide the weights' ", weights[0],
           settings.transposed ? " input channels" : " output channels");
  }
  // These limits bound the tables of taps and of channels in plans. Memory does not bound them,
  // since a layer for training is made from the weights' shape alone.
  if (weights.elements() >= int64_t{1} << 36 ||
      weights.elements() / weights[0] / weights[1] > 1 << 23 ||
      std::max(weights[0], capped_product(weights[1], settings.groups)) > 1 << 24) {
    refuse("weights have shape ", weights, " and groups is ", settings.groups,
           ", but the limits are 2^23 taps, 2^24 channels, and fewer than 2^36 weights");
  }
}

void validate_axis(const Settings& settings, int axis) {
  validate_option("stride", settings.stride[axis], 1, axis);
  validate_option("dilation", settings.dilation[axis], 1, axis);
  validate_option("padding", settings.padding_before[axis], 0, axis);
  validate_option("padding", settings.padding_after[axis], 0, axis);
  if (settings.same_padding && settings.padding_before[axis] + settings.padding_after[axis] > 0) {
    refuse("padding is \"same\", so spatial axis ", axis, " must have no padding of its own");
  }
  const int64_t extra = settings.output_padding[axis];
  if (extra != 0 && !settings.transposed) {
    refuse("output_padding is ", extra, " on spatial axis ", axis,
           ", but only a transposed convolution may have any");
  }
  if (extra < 0 || extra >= std::max(settings.stride[axis], settings.dilation[axis])) {
    refuse("output_padding is ", extra, " on spatial axis ", axis,
           ", but it must be at least 0 and less than the stride, ", settings.stride[axis],
           ", or the dilation, ", settings.dilation[axis]);
  }
}

// Checks a constant operand's rank and channels, which are all that is known before a call.
void validate_operand(const Shape& shape, size_t index, int rank, int64_t channels) {
  const int channel_axis = shape.rank == 1 ? 0 : shape.rank - rank + 1;
  if (shape.rank > rank ||
      (channel_axis >= 0 && shape[channel_axis] != 1 && shape[channel_axis] != channels)) {
    refuse("the operand of post-op ", index, " has shape ", shape,
           ", which does not broadcast to an output of rank ", rank, " with ", channels,
           " channels");
  }
}

}  // namespace

void validate_layer(const Shape& weights, const Settings& settings) {
  validate_weights(weights, settings);
  if (settings.transposed && settings.same_padding) {
    refuse("padding is \"same\", but a transposed convolution needs explicit padding");
  }
  for (int axis = 0; axis < weights.rank - 2; ++axis) validate_axis(settings, axis);
  for (size_t i = 0; i < settings.post_ops.size(); ++i) {
    if (const std::optional<Tensor>& operand = settings.post_ops[i].operand) {
      validate_operand(operand->shape, i, weights.rank, output_channels(weights, settings));
    }
  }
  if (settings.algorithm == Algorithm::winograd) {
    if (const auto obstacle = winograd_obstacle(weights, settings)) {
      refuse("algorithm is winograd, which ", *obstacle);
    }
  }
}

std::optional<std::string> winograd_obstacle(const Shape& weights, const Settings& settings) {
  bool overlaps = false;
  for (int i = 0; i < weights.rank - 2; ++i) {
    const int64_t taps = weights[i + 2];
    const int64_t stride = settings.stride[i];
    if (taps < stride) {
      return concat("needs a kernel at least as long as its stride, but on spatial axis ", i,
                    " they are ", taps, " and ", stride);
    }
    if (std::gcd(stride, settings.dilation[i]) > 1) {
      return concat("needs a stride and a dilation with no common factor, but on spatial axis ", i,
                    " they are ", stride, " and ", settings.dilation[i]);
    }
    overlaps = overlaps || taps > stride;
  }
  if (overlaps) return std::nullopt;
  return "needs windows that overlap, but on each axis the kernel is as long as its stride";
}

}  // namespace tilefold::impl::conv

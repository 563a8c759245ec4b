#include "ops/pool/problem.hpp"

#include "base/error.hpp"

namespace tilefold::impl::pool {
namespace {

void validate_axis(const Settings& settings, int axis) {
  if (settings.window[axis] != kWholeAxis) {
    validate_option("window", settings.window[axis], 1, axis);
    validate_option("stride", settings.stride[axis], 1, axis);
    validate_option("dilation", settings.dilation[axis], 1, axis);
    validate_option("padding", settings.padding_before[axis], 0, axis);
    validate_option("padding", settings.padding_after[axis], 0, axis);
  } else if (settings.dilation[axis] != 1 || settings.padding_before[axis] != 0 ||
             settings.padding_after[axis] != 0) {
    refuse("the window is the whole of spatial axis ", axis,
           ", which must then have dilation 1 and no padding");
  }
}

Axis pooled_axis(const Settings& settings, const Shape& input, int index) {
  validate_axis(settings, index);
  const int64_t extent = input[index + 2];
  if (extent == 0) {
    refuse("the input has shape ", input, ", but only its batch and its channels may be empty");
  }
  if (settings.window[index] == kWholeAxis) {
    return {.input = extent, .taps = extent, .stride = extent};
  }
  Axis axis{.input = extent,
            .taps = settings.window[index],
            .stride = settings.stride[index],
            .dilation = settings.window[index] > 1 ? settings.dilation[index] : 1,
            .padding = settings.padding_before[index]};
  const int64_t padded = extent + axis.padding + settings.padding_after[index];
  const int64_t room = padded - axis.span(1);
  axis.output = room < 0 ? 0 : room / axis.stride + 1;
  // Rounding up adds a window if those so far fall short, unless it would start after the input.
  if (settings.ceil_mode && axis.output * axis.stride < room + axis.stride &&
      axis.source(axis.output, 0) < extent) {
    ++axis.output;
  }
  if (axis.output == 0) {
    refuse("on spatial axis ", index, " the window spans ", axis.span(1),
           ", but the input of shape ", input, " has only ", padded, " with its padding");
  }
  // A lone window gets a stride at which kernels do no work ahead for a next one.
  if (axis.output == 1) axis.stride = axis.taps;
  return axis;
}

}  // namespace

void validate(const Settings& settings) {
  if (settings.spatial_rank < 0 || settings.spatial_rank > 3) {
    refuse("spatial_rank is ", settings.spatial_rank, ", but it must be 1 to 3, or 0 for any");
  }
  for (int axis = 0; axis == 0 || axis < settings.spatial_rank; ++axis) {
    validate_axis(settings, axis);
  }
}

Shape output_shape(const Settings& settings, const Shape& input) {
  if (input.rank < 3) {
    refuse("the input has shape ", input, ", but it must be (N, C) and 1 to 3 spatial axes");
  }
  if (settings.spatial_rank != 0 && input.rank != settings.spatial_rank + 2) {
    refuse("the options are for ", settings.spatial_rank, " spatial axes, so the input needs ",
           settings.spatial_rank + 2, " dimensions (N, C, spatial...), but its shape is ", input);
  }
  Shape shape = input;
  for (int i = 0; i < input.rank - 2; ++i) {
    shape.extents[i + 2] = pooled_axis(settings, input, i).output;
  }
  validate_size(Tensor{nullptr, shape}, "the output");
  return shape;
}

Problem::Problem(const Settings& settings, const Shape& shape)
    : channels(shape[1]), kind(settings.kind) {
  axes[kBatch].input = axes[kBatch].output = shape[0];
  for (int i = 0; i < shape.rank - 2; ++i) {
    const int index = problem_axis(shape.rank, i + 2);
    const Axis axis = axes[index] = pooled_axis(settings, shape, i);
    Range counted{0, axis.input};
    if (kind == Kind::average_with_padding) {
      counted = {-axis.padding, axis.input + settings.padding_after[i]};
    }
    forward[index] = Walk::forward(axis, counted);
    backward[index] = Walk::backward(axis);
  }
}

}  // namespace tilefold::impl::pool

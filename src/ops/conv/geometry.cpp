#include "ops/conv/geometry.hpp"

namespace tilefold::impl::conv {
namespace {

// Refuses a padded axis that spans too many elements. Plans compute offsets into the padding as if
// it were in memory.
void validate_reach(const Problem& problem) {
  for (int i = 0; i < kAxes; ++i) {
    const int64_t span = problem.axes[i].span(problem.axes[i].output);
    if (capped_product(span, std::abs(problem.input.pixel[i])) == kHuge) {
      refuse("with its padding, an axis of the input has ", span, " positions at stride ",
             problem.input.pixel[i], ", but it must span fewer than 2^50 elements");
    }
  }
}

}  // namespace

Geometry::Geometry(const Shape& weights, const Settings& settings)
    : weights_(weights), settings_(settings) {
  validate_layer(weights, settings);
  settings_.post_ops.clear();  // They point into the caller's memory.
}

bool Geometry::is_adjoint(Pass pass) const {
  return pass == (settings_.transposed ? Pass::forward : Pass::backward_data);
}

void Geometry::require_input(const Shape& input) const {
  if (input.rank != weights_.rank) {
    refuse("weights have shape ", weights_, ", so the input needs ", weights_.rank,
           " dimensions (N, C, spatial...), but its shape is ", input);
  }
  if (settings_.transposed && input[1] != weights_[0]) {
    refuse("transposed weights are (I, O / groups, kernel...) and have shape ", weights_,
           ", so the input needs ", weights_[0], " channels, but it has ", input[1]);
  }
  if (!settings_.transposed && input[1] != weights_[1] * settings_.groups) {
    refuse("weights have ", weights_[1], " input channels a group and groups is ", settings_.groups,
           ", so the input needs ", weights_[1] * settings_.groups, " channels, but it has ",
           input[1]);
  }
  for (int axis = 2; axis < input.rank; ++axis) {
    if (input[axis] == 0) {
      refuse("the input has shape ", input, ", but only its batch may be empty");
    }
  }
}

Axis Geometry::ordinary_axis(int index, const Shape& input) const {
  Axis axis{input[index + 2],        input[index + 2],          weights_[index + 2],
            settings_.stride[index], settings_.dilation[index], settings_.padding_before[index]};
  if (axis.taps == 1) axis.dilation = 1;  // A huge one would only make offsets overflow.
  const int64_t reach = capped_product(axis.taps - 1, axis.dilation) + 1;
  int64_t padding = axis.padding + settings_.padding_after[index];
  if (settings_.transposed) {
    const int64_t whole =
        capped_product(axis.output - 1, axis.stride) + reach + settings_.output_padding[index];
    if (whole <= padding || whole >= kHuge) {
      refuse("on spatial axis ", index, " an input of shape ", input, " spreads over ", whole,
             " positions, but they must be more than the padding's ", padding,
             " and fewer than 2^50");
    }
    axis.input = whole - padding;
    return axis;
  }
  if (settings_.same_padding) {
    padding = std::max<int64_t>(
        (ceil_div(axis.input, axis.stride) - 1) * axis.stride + reach - axis.input, 0);
    axis.padding = padding / 2;
  }
  if (reach > axis.input + padding || reach > kHuge) {
    refuse("on spatial axis ", index, " the kernel spans ", reach, ", but the input of shape ",
           input, " has only ", axis.input + padding, " with its padding");
  }
  axis.output = (axis.input + padding - reach) / axis.stride + 1;
  return axis;
}

Shape Geometry::output_shape(const Shape& input) const {
  require_input(input);
  Shape shape{input.rank, {input[0], output_channels(weights_, settings_)}};
  for (int i = 0; i < input.rank - 2; ++i) {
    const Axis axis = ordinary_axis(i, input);
    shape.extents[i + 2] = settings_.transposed ? axis.input : axis.output;
  }
  validate_size(Tensor{nullptr, shape}, "the output");
  return shape;
}

void Geometry::require_weights(const Shape& shape, const char* name) const {
  if (shape != weights_) {
    refuse(name, " has shape ", shape, ", but the layer's weights have shape ", weights_);
  }
}

void Geometry::require_bias(const Shape& shape, const char* name) const {
  const int64_t channels = output_channels(weights_, settings_);
  if (shape != Shape{1, {channels}}) {
    refuse(name, " has shape ", shape, ", but the weights have ", channels,
           " output channels, so it must be (", channels, ")");
  }
}

void Geometry::require_output(const Shape& shape, const Shape& input, const char* name) const {
  const Shape wanted = output_shape(input);
  if (shape != wanted) {
    refuse(name, " has shape ", shape, ", but an input of shape ", input, " gives ", wanted);
  }
}

void Geometry::require_types(Type input, Type weights, Type output) {
  const bool is_real = !is_integer(input) && !is_integer(weights) && !is_integer(output);
  if (is_real || (weights == Type::s8 && (input == Type::u8 || input == Type::s8))) return;
  refuse("the input, the weights and the output are ", input, ", ", weights, " and ", output,
         ", but they must each be f32, bf16 or f16, or else u8 or s8, s8 and any type");
}

Problem Geometry::base_problem(Pass pass, Type weight_type) const {
  Problem problem;
  if (pass != Pass::backward_weights) problem.weight_type = weight_type;
  problem.groups = settings_.groups;
  problem.group_inputs = weights_[1];
  problem.group_outputs = weights_[0] / settings_.groups;
  problem.transposed = is_adjoint(pass);
  if (problem.transposed) std::swap(problem.group_inputs, problem.group_outputs);
  problem.needs_gemm = settings_.algorithm == Algorithm::winograd;
  for (int i = 0; i < weights_.rank - 2; ++i) {
    const int64_t taps = weights_[i + 2];
    Axis& axis = problem.axes[problem_axis(weights_.rank, i + 2)];
    axis = {.output = 0, .taps = taps, .dilation = taps > 1 ? settings_.dilation[i] : 1};
    (problem.transposed ? axis.phases : axis.stride) = settings_.stride[i];
  }
  return problem;
}

Problem Geometry::with_tensors(Problem base, Pass pass, const Tensor& input,
                               const Tensor& output) const {
  base.axes[kBatch].input = base.axes[kBatch].output = input.shape[0];
  for (int i = 0; i < input.shape.rank - 2; ++i) {
    Axis axis = ordinary_axis(i, input.shape);
    if (is_adjoint(pass)) {
      // With only one window, the stride does not affect the result. One as long as the input gives
      // each pixel a phase of its own, so each tap is multiplied only for its own pixel.
      if (axis.output == 1 && settings_.algorithm != Algorithm::winograd) axis.stride = axis.input;
      axis = axis.transposed();
    }
    // A huge one would only make offsets overflow.
    if (axis.output == 1 && axis.stride > axis.taps) axis.stride = 1;
    base.axes[problem_axis(input.shape.rank, i + 2)] = axis;
  }
  base.input = broadcast(input, input.shape, "the input");
  base.tensors = {broadcast(output, output.shape, "the output")};
  if (is_adjoint(pass) != settings_.transposed) std::swap(base.input, base.tensors[0]);
  if (input.shape[0] > 0) validate_reach(base);
  return base;
}

bool Geometry::has_usual_phases(const Problem& problem) const {
  for (int i = 0; i < weights_.rank - 2 && problem.transposed; ++i) {
    if (problem.axes[problem_axis(weights_.rank, i + 2)].phases != settings_.stride[i])
      return false;
  }
  return true;
}

WeightLayout Geometry::layout_of(const Tensor& weights, Pass pass) const {
  WeightLayout layout{.strides = {.channel = weights.strides[1], .type = weights.type},
                      .output = weights.strides[0],
                      .group = weights.strides[0] * (weights_[0] / settings_.groups),
                      .flipped = is_adjoint(pass)};
  if (layout.flipped) std::swap(layout.output, layout.strides.channel);
  for (int i = 0; i < weights_.rank - 2; ++i) {
    layout.taps[problem_axis(weights_.rank, i + 2)] = weights_[i + 2];
    layout.strides.pixel[problem_axis(weights_.rank, i + 2)] = weights.strides[i + 2];
  }
  return layout;
}

}  // namespace tilefold::impl::conv

// This file spells a convolution's calls as arguments of the `tilefold` command, for the log.
#include "ops/core/command_line.hpp"

#include "ops/conv/layer.hpp"
#include "ops/conv/training.hpp"

namespace tilefold::impl::conv {
namespace {

std::string conv_flags(const Settings& settings, const char* direction, const Tensor& input,
                       const Tensor& weights, const std::optional<Tensor>& bias,
                       const Tensor& output) {
  static constexpr std::array kAlgorithms{"", " --alg=direct", " --alg=wino"};
  return concat(settings.transposed ? "--deconv" : "--conv", " --dir=", direction,
                " --dt=", input.type, ":", weights.type, ":", output.type,
                bias && bias->type != Type::f32 ? concat(" --bia-dt=", bias->type) : "",
                kAlgorithms.at(int(settings.algorithm)));
}

std::string conv_descriptor(const Settings& settings, const Shape& input, const Shape& weights,
                            const Shape& output) {
  std::string text =
      concat(" g", settings.groups, "mb", input[0], "_ic", input[1], "oc", output[1]);
  for (int axis = 0; axis < input.rank - 2; ++axis) {
    const int64_t taps = weights[axis + 2];
    const int64_t stride = settings.stride[axis];
    int64_t padding = settings.padding_before[axis];
    if (settings.same_padding) {
      const int64_t last = (output[axis + 2] - 1) * stride + (taps - 1) * settings.dilation[axis];
      padding = std::max<int64_t>(last + 1 - input[axis + 2], 0) / 2;
    }
    text += axis_descriptor(input, output, axis, taps, stride, settings.dilation[axis], padding);
  }
  return text;
}

}  // namespace

std::string Layer::command_line(const Call& call) const {
  const auto& [bias, settings] = arguments_;
  const Tensor weights{.shape = weights_->shape(), .type = weights_->type()};
  return conv_flags(settings, direction_of(Pass::forward, bias.has_value()), call.input, weights,
                    bias, call.output) +
         layout_flags(call.input, nullptr, call.output) + quantization_flags(call.quantization, 1) +
         post_op_flag(settings.post_ops, call.operands, call.input.shape.rank) +
         conv_descriptor(settings, call.input.shape, weights.shape, call.output.shape);
}

std::string TrainingLayer::command_line(const Call& call) const {
  const Settings& settings = geometry_.settings();
  const Tensor& weights = call.given_weights();
  return conv_flags(settings, direction_of(call.pass, call.bias.has_value()), call.input, weights,
                    call.bias, call.output) +
         (call.pass == Pass::forward ? " --training" : "") +
         layout_flags(call.input, &weights, call.output) +
         conv_descriptor(settings, call.input.shape, weights.shape, call.output.shape);
}

}  // namespace tilefold::impl::conv

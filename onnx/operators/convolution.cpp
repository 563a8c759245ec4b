// Convolution and transposed convolution of floats.
#include <algorithm>

#include "onnx/operators/operators.hpp"
#include "onnx/operators/quantized.hpp"
#include "onnx/operators/window.hpp"

namespace tilefold::onnx {
namespace {

// A bias that comes with the call is added afterwards.
template <class Convolve>
Value with_bias(Builder& builder, const Node& node, Convolve convolve) {
  if (!node.has_input(2)) return convolve(std::nullopt);
  const Edge& bias = node.input(2);
  if (bias.is_fixed()) return convolve(constant_of(bias).tensor());
  std::vector<Size> shape(node.input().rank() - 1, 1);
  shape[0] = node.output().shape()[1].size();
  return convolve(std::nullopt) + builder.network().reshape(builder.value(bias), shape);
}

void conv(Node& node) {
  const Convolution convolution(node, node.input(1));
  define(node, convolution.output_shape(), [&node, convolution](Builder& builder) {
    return with_bias(builder, node, [&](const std::optional<ConstTensor>& bias) {
      return convolution.emit(builder, builder.value(node.input()),
                              constant_of(node.input(1)).tensor(), bias);
    });
  });
  recognise_integer_conv(node, convolution);
}

void conv_transpose(Node& node) {
  const Edge& weights = node.input(1);
  require(weights.is_fixed(), "its weights are not constants");
  Window window(node, guesses(part(weights.shape(), 2)));
  const Numbers& input = node.input().shape();
  const int64_t groups = node.integer("group", 1);
  const Integers wanted = node.integers("output_shape");
  Integers extra = node.integers("output_padding", Integers(window.axes()));
  require(extra.size() == window.axes() && (wanted.empty() || wanted.size() == window.axes()),
          "its attributes do not fit together");

  Numbers shape{input[0], weights.shape()[1] * groups};
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t step = window.stride[axis];
    const Number growth = Number(window.span(axis)) + extra[axis] - step;
    const Number whole = input[axis + 2] * step + growth;
    if (window.is_same || !wanted.empty()) {
      const Number excess = wanted.empty() ? growth : whole - wanted[axis];
      require(excess.is_sure(), "it has an output_shape, but its input's size is not known");
      require(excess.guess() >= 0 || !wanted.empty(),
              "its auto_pad has a stride beyond its window");
      const int64_t total = std::max<int64_t>(excess.guess(), 0);
      extra[axis] += total - excess.guess();
      window.before[axis] = window.is_odd_one_after ? total / 2 : total - total / 2;
      window.after[axis] = total - window.before[axis];
    }
    require(0 <= extra[axis] && extra[axis] < std::max(step, window.dilation[axis]),
            "its output is longer than its stride allows");
    const Number extent = whole - (window.before[axis] + window.after[axis]);
    shape.push_back(wanted.empty() ? extent : wanted[axis]);
  }

  const ConvOptions options{.stride = window.stride,
                            .padding = window.padding(),
                            .dilation = window.dilation,
                            .groups = groups,
                            .transposed = true,
                            .output_padding = extra};
  define(node, shape, [&node, options](Builder& builder) {
    return with_bias(builder, node, [&](const std::optional<ConstTensor>& bias) {
      return builder.network().conv(builder.value(node.input()),
                                    constant_of(node.input(1)).tensor(), bias, options);
    });
  });
}

}  // namespace

Translators convolution_translators() {
  return {{"Conv", {conv}}, {"ConvTranspose", {conv_transpose}}};
}

}  // namespace tilefold::onnx

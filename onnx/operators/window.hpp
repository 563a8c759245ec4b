// The attributes that convolutions and pooling share.
#pragma once

#include "onnx/graph/builder.hpp"

namespace tilefold::onnx {

struct Window {
  Window(const Node& node, Integers extents);

  size_t axes() const { return kernel.size(); }
  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  Padding padding() const { return Padding::sides(before, after); }

  // Works out the padding that `auto_pad` asks for. Where that varies from call to call,
  // `is_same` stays true and the padding stays 0.
  void settle(const Numbers& input_shape);

  // Writes such padding out.
  Value padded(Builder& builder, Value x, PadMode mode) const;

  Numbers output_shape(const Numbers& input_shape, const Number& channels, bool rounds_up) const;

  Integers kernel;
  Integers stride;
  Integers dilation;
  Integers before;
  Integers after;
  bool is_same;
  bool is_odd_one_after;

 private:
  std::pair<Number, Number> same_padding(size_t axis, const Number& extent) const;
};

// A Conv or a QLinearConv without its types.
class Convolution {
 public:
  Convolution(const Node& node, const Edge& weights);

  const Numbers& output_shape() const { return output_shape_; }
  Value emit(Builder& builder, Value x, const ConstTensor& weights,
             const std::optional<ConstTensor>& bias, const Quantization& of_input = {},
             const Quantization& of_weights = {}) const;

  // Padding that is written out would hold zeros, and not a quantized input's zero point.
  bool writes_padding() const { return window_.is_same && !window_.is_odd_one_after; }

 private:
  Window window_;
  int64_t groups_;
  Numbers output_shape_;
};

}  // namespace tilefold::onnx

// Quantized tensors, both between QuantizeLinear and DequantizeLinear and in QLinear operators.
#pragma once

#include "onnx/operators/window.hpp"

namespace tilefold::onnx {

// Has a Conv multiply integers if DequantizeLinear nodes make its input and its weights.
void recognise_integer_conv(Node& node, const Convolution& convolution);

}  // namespace tilefold::onnx

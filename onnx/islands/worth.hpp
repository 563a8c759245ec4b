// Estimates whether an island would be faster than the CPU provider's kernels for its nodes.
#pragma once

#include "onnx/islands/islands.hpp"

namespace tilefold::onnx {

bool is_convolution(const Node* node);
bool is_worthwhile(const Island& island);

}  // namespace tilefold::onnx

// Convolution and its gradients by their definitions, in float64, one element at a time. The shape
// may be transposed, and each tensor or gradient has the shape that it has in the forward pass.
#pragma once

#include <cstdint>

#include "reference/conv_shape.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// Without the bias. Padding is real zeros, so a NaN weight spoils an output there too; the zeros
/// that a transposed convolution would insert are not.
double conv_output(const ConvShape& shape, const View& input, const View& weights,
                   const Index& index);

/// 0 for input that no output reads.
double data_gradient(const ConvShape& shape, const View& grad_output, const View& weights,
                     const Index& index);

/// Padding takes no part. Quickest on channels-first tensors.
double weight_gradient(const ConvShape& shape, const View& grad_output, const View& input,
                       const Index& index);

double bias_gradient(const View& grad_output, int64_t channel);

}  // namespace tilefold::reference

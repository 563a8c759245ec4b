// Convolution and its gradients by their definitions, in float64, one element at a time. The shape
// may be transposed, and each tensor or gradient has the shape that it has in the forward pass.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "reference/conv_shape.hpp"
#include "reference/post_ops.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// An output without the bias. Padding is real zeros, so a NaN weight spoils an output there too.
/// The zeros that a transposed convolution would insert take no part.
double conv_output(const ConvShape& shape, const View& input, const View& weights,
                   const Index& index);

/// What is right for an output of an ordinary convolution whose inputs are only known within
/// intervals. Unless `is_exact`, each product and each addition may round to f32.
using IntervalAt = std::function<Expected(const Index&)>;
Expected conv_interval(const ConvShape& shape, const IntervalAt& input, const View& weights,
                       const Index& index, bool is_exact);

/// An element of the input's gradient. It is 0 for input that no output reads.
double data_gradient(const ConvShape& shape, const View& grad_output, const View& weights,
                     const Index& index);

/// An element of the weights' gradient, in which padding takes no part. It is quickest on
/// channels-first tensors.
double weight_gradient(const ConvShape& shape, const View& grad_output, const View& input,
                       const Index& index);

double bias_gradient(const View& grad_output, int64_t channel);

/// A convolution with its bias and post-ops.
struct ConvReference {
  ConvShape shape{};
  View input{};
  View weights{};
  View bias{};  // Without data, there is no bias.
  std::vector<ReferencePostOp> post_ops{};

  /// An output before the post-ops.
  double sum(const Index& output) const;

  /// Takes a sum through the post-ops.
  Expected finish(const Index& output, Expected x) const;

  /// What is right for an output whose sum may be off by `slack`.
  Expected at(const Index& output, double slack = 0) const {
    return finish(output, Expected::around(sum(output), slack));
  }
};

}  // namespace tilefold::reference

// The checks of what all norms take beside their input.
#pragma once

#include <cmath>

#include "ops/core/call.hpp"

namespace tilefold::impl::norm {

inline void require_epsilon(float epsilon) {
  if (!std::isfinite(epsilon) || epsilon < 0) {
    refuse("epsilon is ", epsilon, ", but it must be finite and not negative");
  }
}

inline void require_dense_floats(const Tensor& tensor, const Shape& shape, std::string_view name) {
  if (tensor.shape != shape)
    refuse(name, " has shape ", tensor.shape, ", but it must have ", shape);
  const Tensor dense = Tensor::dense(nullptr, shape);
  bool is_dense = tensor.type == Type::f32 && tensor.block == 1;
  for (int i = 0; i < shape.rank; ++i) {
    is_dense = is_dense && (shape[i] == 1 || tensor.strides[i] == dense.strides[i]);
  }
  if (!is_dense && shape.elements() > 0) refuse(name, " must be dense f32 in row-major order");
}

inline void require_scale_and_shift(const Call& call, const Shape& shape) {
  if (call.weights) require_dense_floats(*call.weights, shape, "the scale");
  if (call.bias) require_dense_floats(*call.bias, shape, "the shift");
}

}  // namespace tilefold::impl::norm

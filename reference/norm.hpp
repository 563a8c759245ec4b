// The five norms by their definition, in float64, one element at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reference/formula.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// output = (input - mean) / sqrt(variance + epsilon) * scale + shift
///
/// The fields are those of tilefold_norm_options. A view without data is absent.
struct NormReference {
  int32_t kind = TILEFOLD_NORM_INSTANCE;
  int64_t groups = 1;
  size_t axis = 1;
  size_t axis_count = 1;
  float epsilon = 1e-5F;
  View scale{};
  View shift{};
  View mean{};
  View variance{};

  /// A set is the elements that share one mean and variance. These give the extents of a set in a
  /// tensor of that shape, and the number of an element's set, counted in row-major order.
  Shape set_shape(const Shape& shape) const;
  int64_t set_of(const Shape& shape, const Index& index) const;

  /// The shape of the scale and the shift.
  Shape parameter_shape(const Shape& shape) const;

  /// Before the scale, an element may be off by 2e-6 of its own size or of the set's deviation, and
  /// by two roundings of the mean. Those move it about as far as rounding the input did.
  Formula of(const View& input) const;
};

}  // namespace tilefold::reference

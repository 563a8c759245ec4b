// Pooling and its gradient by their definitions, in float64, one element at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/conv_shape.hpp"
#include "reference/elements.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

struct PoolReference {
  int32_t kind = TILEFOLD_POOL_MAX;
  std::vector<ConvAxis> axes{};
  double lowest = 0;  // The maximum of a window that holds only padding.

  /// An output is its window's total, a maximum or a sum, over its divisor.
  double total(const View& input, const Index& output) const;
  double divisor(const Index& output) const;

  /// The first of a window's maxima takes its gradient. An average does not read `input`.
  Elements gradient(const View& grad_output, const View& input) const;
};

}  // namespace tilefold::reference

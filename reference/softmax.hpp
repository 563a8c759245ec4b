// Softmax by its definition, in float64, one element at a time.
#pragma once

#include <cstddef>

#include "reference/elements.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// output = exp(input) / (the sum of exp(input) along the axis)
Elements softmax_of(const View& input, size_t axis);

}  // namespace tilefold::reference

// The operations that only move elements, and NumPy's broadcasting. network.h states their rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "reference/formula.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// The shapes line up at their last axes, and an extent of 1 gives way to the other.
Shape broadcast_shape(const Shape& a, const Shape& b);
View broadcast_to(const View& view, const Shape& shape);

/// The view's own elements.
Formula copy_of(const View& input);

Formula concat_of(const std::vector<View>& parts, size_t axis);

/// As Python's start:stop:step.
Formula slice_of(const View& input, size_t axis, int64_t start, int64_t stop, int64_t step);

/// The lists have an entry for each of the last axes.
Formula padding_of(const View& input, int32_t mode, const Shape& before, const Shape& after);

Formula pixel_shuffle_of(const View& input, int64_t factor, int32_t order);

/// The shape has no -1.
Formula reshape_of(const View& input, const Shape& shape);

Formula transpose_of(const View& input, const Shape& axes);

}  // namespace tilefold::reference

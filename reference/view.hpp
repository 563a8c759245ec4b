// Strided views of f32 memory, and ways to walk them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold::reference {

using Shape = std::vector<int64_t>;

/// Coordinates in logical order; entries past the rank are 0.
using Index = std::array<int64_t, TILEFOLD_MAX_RANK>;

/// A tensor of f32 values that it does not own. Strides count elements, and may be zero or
/// negative.
struct View {
  float* data = nullptr;
  Shape shape{};
  Shape strides{};

  float& operator[](const Index& index) const {
    return data[std::inner_product(strides.begin(), strides.end(), index.begin(), int64_t{0})];
  }
};

inline int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

/// Calls visit(index) for every element, the last axis fastest.
template <class Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Index index{};
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis) {
      index[axis - 1] = 0;
    }
  }
}

/// Calls visit(index) for the first element of every row along an axis. Rows that differ only in
/// their channel come together, which suits the cache in either common layout.
template <class Visit>
void for_each_row(Shape shape, size_t axis, const Visit& visit) {
  shape[axis] = std::min<int64_t>(shape[axis], 1);
  const int64_t channels = shape.size() > 1 ? std::exchange(shape[1], 1) : 1;
  for_each_index(shape, [&](Index row) {
    for (; row[1] < channels; ++row[1]) visit(row);
  });
}

}  // namespace tilefold::reference

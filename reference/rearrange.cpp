#include "reference/rearrange.hpp"

#include <algorithm>
#include <cstdlib>

namespace tilefold::reference {

Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape shape = a;
  std::transform(b.rbegin(), b.rend(), a.rbegin(), shape.rbegin(),
                 [](int64_t x, int64_t y) { return x == 1 ? y : x; });
  return shape;
}

View broadcast_to(const View& view, const Shape& shape) {
  View wide{view.data, shape, Shape(shape.size())};
  std::transform(view.shape.rbegin(), view.shape.rend(), view.strides.rbegin(),
                 wide.strides.rbegin(),
                 [](int64_t extent, int64_t stride) { return extent == 1 ? 0 : stride; });
  return wide;
}

Formula copy_of(const View& input) {
  return {input.shape, [=](const Index& index) { return Estimate{input[index]}; }};
}

Formula concat_of(const std::vector<View>& parts, size_t axis) {
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const View& part : parts) shape[axis] += part.shape[axis];
  const auto at = [=](Index index) {
    auto part = parts.begin();
    for (; index[axis] >= part->shape[axis]; ++part) index[axis] -= part->shape[axis];
    return Estimate{(*part)[index]};
  };
  return {shape, at};
}

Formula slice_of(const View& input, size_t axis, int64_t start, int64_t stop, int64_t step) {
  const int64_t extent = input.shape[axis];
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto cut = [&](int64_t place) {
    return std::clamp(place < 0 ? place + extent : place, lowest, lowest + extent);
  };
  const int64_t first = cut(start);
  const int64_t distance = step > 0 ? cut(stop) - first : first - cut(stop);
  Shape shape = input.shape;
  shape[axis] = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  const auto at = [=](Index index) {
    index[axis] = first + index[axis] * step;
    return Estimate{input[index]};
  };
  return {shape, at};
}

Formula padding_of(const View& input, int32_t mode, const Shape& before, const Shape& after) {
  const size_t first = input.shape.size() - before.size();
  Shape shape = input.shape;
  for (size_t i = 0; i < before.size(); ++i) shape[first + i] += before[i] + after[i];
  const auto at = [=](Index index) {
    for (size_t i = 0; i < before.size(); ++i) {
      int64_t& place = index[first + i];
      place -= before[i];
      const int64_t last = input.shape[first + i] - 1;
      if (0 <= place && place <= last) continue;
      if (mode == TILEFOLD_PAD_ZERO) return Estimate{};
      const int64_t edge = place < 0 ? 0 : last;
      place = mode == TILEFOLD_PAD_REFLECT ? 2 * edge - place : edge;
    }
    return Estimate{input[index]};
  };
  return {shape, at};
}

Formula pixel_shuffle_of(const View& input, int64_t factor, int32_t order) {
  Shape shape = input.shape;
  int64_t places = 1;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    shape[axis] *= factor;
    places *= factor;
  }
  shape[1] /= places;
  const auto at = [=](Index index) {
    int64_t place = 0;
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      place = place * factor + index[axis] % factor;
      index[axis] /= factor;
    }
    index[1] = order == TILEFOLD_SHUFFLE_CHANNELS_FIRST ? index[1] * places + place
                                                        : place * shape[1] + index[1];
    return Estimate{input[index]};
  };
  return {shape, at};
}

Formula reshape_of(const View& input, const Shape& shape) {
  const auto at = [=](const Index& index) {
    int64_t place = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) place = place * shape[axis] + index[axis];
    Index source{};
    for (size_t axis = input.shape.size(); axis-- > 0; place /= input.shape[axis]) {
      source[axis] = place % input.shape[axis];
    }
    return Estimate{input[source]};
  };
  return {shape, at};
}

Formula transpose_of(const View& input, const Shape& axes) {
  View turned{input.data};
  for (const int64_t axis : axes) {
    turned.shape.push_back(input.shape[static_cast<size_t>(axis)]);
    turned.strides.push_back(input.strides[static_cast<size_t>(axis)]);
  }
  return copy_of(turned);
}

}  // namespace tilefold::reference

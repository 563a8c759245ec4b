// Strides say where the pixels and the channels of a tensor lie in memory.
#pragma once

#include <string>

#include "base/tensor.hpp"
#include "kernels/common/copy.hpp"
#include "ops/core/pixels.hpp"

namespace tilefold::impl {

// All strides count elements.
struct Strides {
  Point pixel{};
  int64_t channel = 1;  // In a blocked layout, from one block of channels to the next.
  Type type = Type::f32;
  int64_t block = 1;

  bool has_contiguous_channels() const { return channel == 1 && block == 1; }

  // Only a network makes blocks wider than any vector, to shuffle a convolution's output. It sees
  // to it that each panel lies within one.
  bool has_wide_blocks() const { return block > kLineFloats; }

  int64_t offset(const Point& point, int64_t channel_index) const {
    const int64_t blocks = quotient(channel_index, block);
    return point[kBatch] * pixel[kBatch] + point[kDepth] * pixel[kDepth] +
           point[kHeight] * pixel[kHeight] + point[kWidth] * pixel[kWidth] + blocks * channel +
           (channel_index - blocks * block);
  }

  template <class Void>
  auto at(Void* data, const Point& point, int64_t channel_index = 0) const {
    return moved(data, offset(point, channel_index) * size_of(type));
  }

  // Gives the strides of a view that takes only every so many pixels.
  Strides of_every(const Point& steps) const {
    Strides strides = *this;
    for (int i = 0; i < kAxes; ++i) strides.pixel[i] *= steps[i];
    return strides;
  }

  // Gives the form that a Copier takes, for rows along the width.
  RunStrides runs() const { return {pixel[kWidth], channel, pixel[kHeight], type, block}; }

  // Gives the strides of a dense channels-last array.
  static Strides dense(const Point& extents, int64_t pixel_elements, Type type = Type::f32);
};

// Gives the strides with which a tensor of `shape` reads `operand`, or refuses an operand that does
// not broadcast to it. `name` is for that message.
Strides broadcast(const Tensor& operand, const Shape& shape, const std::string& name);

inline Point pixels_of(const Shape& shape) {
  Point extents{shape[0], 1, 1, 1};
  for (int axis = 2; axis < shape.rank; ++axis)
    extents[problem_axis(shape.rank, axis)] = shape[axis];
  return extents;
}

inline Strides strides_of(const Tensor& tensor) { return broadcast(tensor, tensor.shape, {}); }

// Whether each block of channels is one vector, and lies a whole number of vectors from the next.
inline bool has_vector_blocks(const Strides& tensor, const Target& target) {
  return tensor.block == target.lanes && tensor.channel != 0 && tensor.channel % tensor.block == 0;
}

}  // namespace tilefold::impl

#include "ops/core/strides.hpp"

#include "base/error.hpp"

namespace tilefold::impl {

Strides Strides::dense(const Point& extents, int64_t pixel_elements, Type type) {
  Strides strides{.type = type};
  strides.pixel[kWidth] = pixel_elements;
  for (int axis = kWidth; axis > 0; --axis) {
    strides.pixel[axis - 1] = capped_product(strides.pixel[axis], extents[axis]);
  }
  return strides;
}

Strides broadcast(const Tensor& operand, const Shape& shape, const std::string& name) {
  const int rank = operand.shape.rank;
  const int first = rank == 1 ? 1 : shape.rank - rank;
  Strides strides{.channel = shape[1] == 1 ? 1 : 0, .type = operand.type};
  if (operand.block > 1 && rank != shape.rank) {
    refuse(name, " is blocked and has shape ", operand.shape,
           ", but it must then have the rank of the output's shape ", shape);
  }
  for (int i = 0; i < rank; ++i) {
    const int axis = first + i;
    if (first < 0 || (operand.shape[i] != 1 && operand.shape[i] != shape[axis])) {
      refuse(name, " has shape ", operand.shape,
             ", which does not broadcast to the output's shape ", shape,
             rank == 1 ? " (one dimension means a value for each channel)" : "");
    }
    if (operand.shape[i] == 1) continue;
    (axis == 1 ? strides.channel : strides.pixel[problem_axis(shape.rank, axis)]) =
        operand.strides[i];
  }
  if (operand.block > 1 && operand.shape[1] > operand.block) strides.block = operand.block;
  if (operand.block > 1 && operand.shape[1] > 1 && strides.block == 1) strides.channel = 1;
  return strides;
}

}  // namespace tilefold::impl

// Converts the reference's plain data to the library's private types.
#pragma once

#include <algorithm>

#include "ops/conv/settings.hpp"
#include "reference/conv_shape.hpp"

namespace tilefold::impl {

inline Shape to_shape(const reference::Shape& extents) {
  Shape shape{static_cast<int>(extents.size())};
  std::ranges::copy(extents, shape.extents.begin());
  return shape;
}

inline Tensor to_tensor(const reference::View& view) {
  Tensor tensor{view.data, to_shape(view.shape)};
  std::ranges::copy(view.strides, tensor.strides.begin());
  return tensor;
}

inline conv::Settings settings_of(const reference::ConvShape& shape, conv::Algorithm algorithm) {
  conv::Settings settings{
      .transposed = shape.transposed, .groups = shape.groups, .algorithm = algorithm};
  for (size_t i = 0; i < shape.axes.size(); ++i) {
    const reference::ConvAxis axis = shape.transposed ? shape.axes[i].swapped() : shape.axes[i];
    settings.stride[i] = axis.stride;
    settings.dilation[i] = axis.dilation;
    settings.padding_before[i] = axis.padding;
    settings.padding_after[i] = std::max<int64_t>(axis.padding_after(), 0);
    if (shape.transposed) settings.output_padding[i] = std::max<int64_t>(-axis.padding_after(), 0);
  }
  return settings;
}

}  // namespace tilefold::impl

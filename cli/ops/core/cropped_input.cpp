#include "cli/ops/core/cropped_input.hpp"

#include <algorithm>

#include "cli/ops/core/layer.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

struct Window {
  int64_t first = 0;
  int64_t extent = 0;
  int64_t before = 0;
  int64_t after = 0;
  int64_t output_padding = 0;
};

Window window_of(const ConvAxis& axis, bool transposed) {
  if (transposed) {
    // Where possible, both ends are cropped alike and the rest is output padding, as in PyTorch.
    const int64_t after = axis.swapped().padding_after();
    const int64_t longer =
        std::clamp<int64_t>(axis.padding - after, 0, std::max(axis.stride, axis.dilation) - 1);
    return {0, axis.input, axis.padding, after + longer, longer};
  }
  const int64_t first = std::max<int64_t>(-axis.padding, 0);
  const int64_t after = axis.padding_after();
  // Less than a stride may be left unread without changing the output's size.
  const int64_t unread = after <= -axis.stride ? -after : 0;
  return {first, axis.input - first - unread, axis.padding + first, std::max<int64_t>(after, 0)};
}

}  // namespace

WindowOptions::WindowOptions(const ConvShape& shape) {
  for (const ConvAxis& axis : shape.axes) {
    const Window window = window_of(axis, shape.transposed);
    kernel.push_back(axis.kernel);
    stride.push_back(axis.stride);
    dilation.push_back(axis.dilation);
    before.push_back(window.before);
    after.push_back(window.after);
    output_padding.push_back(window.output_padding);
  }
}

CroppedInput::CroppedInput(const Problem& problem) : layout_(tensor_of(problem.input)) {
  Format part = problem.input;
  for (size_t axis = 2; axis < 2 + problem.shape.axes.size(); ++axis) {
    const Window window = window_of(problem.shape.axes[axis - 2], problem.shape.transposed);
    const int64_t step = part.strides[axis] * static_cast<int64_t>(number_type(part.type).bytes);
    const auto cut = [&](int64_t first, int64_t end) {
      part.shape[axis] = end - first;
      if (end > first) margins_.emplace_back(offset_ + first * step, part);
    };
    cut(0, window.first);
    cut(window.first + window.extent, problem.input.shape[axis]);
    part.shape[axis] = window.extent;
    offset_ += window.first * step;
  }
  layout_ = tensor_of(part);
}

Tensor CroppedInput::of(std::byte* whole) const { return with_data(layout_, whole + offset_); }

void CroppedInput::zero_the_rest(std::byte* whole) const {
  for (const auto& margin : margins_) {
    const Format& format = margin.second;
    const auto size = static_cast<int64_t>(number_type(format.type).bytes);
    for_each_index(format.padded_shape(), [&](const Index& index) {
      std::fill_n(whole + margin.first + format.offset(index) * size, size, std::byte{0});
    });
  }
}

}  // namespace tilefold::cli

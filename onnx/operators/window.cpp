#include "onnx/operators/window.hpp"

#include <algorithm>

namespace tilefold::onnx {
namespace {

bool all_from(int64_t least, const Integers& numbers) {
  return std::ranges::all_of(numbers, [&](int64_t n) { return least <= n && n < INT32_MAX; });
}

Integers kernel_of(const Edge& weights) {
  require(weights.is_fixed(), "its weights are not constants");
  return guesses(part(weights.shape(), 2));
}

}  // namespace

Window::Window(const Node& node, Integers extents)
    : kernel(std::move(extents)),
      stride(node.integers("strides", Integers(axes(), 1))),
      dilation(node.integers("dilations", Integers(axes(), 1))) {
  const std::string mode = node.text("auto_pad", "NOTSET");
  is_odd_one_after = mode == "SAME_UPPER";
  is_same = is_odd_one_after || mode == "SAME_LOWER";
  const Integers none(2 * axes());
  const Integers pads = node.integers("pads", none);
  require(1 <= axes() && axes() <= TILEFOLD_MAX_SPATIAL_RANK, "it needs one to three spatial axes");
  require(node.input().rank() == axes() + 2 && stride.size() == axes() &&
              dilation.size() == axes() && pads.size() == none.size() &&
              node.integers("kernel_shape", kernel) == kernel && all_from(1, kernel) &&
              all_from(1, stride) && all_from(1, dilation) && all_from(0, pads) &&
              (mode == "NOTSET" || ((is_same || mode == "VALID") && pads == none)),
          "its attributes do not fit together");
  before.assign(pads.data(), pads.data() + axes());
  after.assign(pads.data() + axes(), pads.data() + pads.size());
}

std::pair<Number, Number> Window::same_padding(size_t axis, const Number& extent) const {
  const int64_t step = stride[axis];
  const Number last = step == 1 ? Number(1) : extent - (extent - 1) / step * step;
  const Number total = max(span(axis) - last, 0);
  const Number half = total / 2;
  return is_odd_one_after ? std::pair(half, total - half) : std::pair(total - half, half);
}

void Window::settle(const Numbers& input_shape) {
  if (!is_same) return;
  Numbers firsts;
  Numbers lasts;
  for (size_t axis = 0; axis < axes(); ++axis) {
    // The padding would be negative, and ONNX Runtime crops where others do not.
    require(stride[axis] <= span(axis) + 1, "its auto_pad has a stride far beyond its window");
    const auto [first, last] = same_padding(axis, input_shape[axis + 2]);
    firsts.push_back(first);
    lasts.push_back(last);
  }
  if (!are_sure(lasts)) return;
  before = guesses(firsts);
  after = guesses(lasts);
  is_same = false;
}

Value Window::padded(Builder& builder, Value x, PadMode mode) const {
  std::vector<Size> firsts;
  std::vector<Size> lasts;
  for (size_t axis = 0; axis < axes(); ++axis) {
    const auto [first, last] = same_padding(axis, Number(x.extent(static_cast<int>(axis) + 2)));
    firsts.push_back(first.size());
    lasts.push_back(last.size());
  }
  return builder.network().pad(x, firsts, lasts, mode);
}

Numbers Window::output_shape(const Numbers& input_shape, const Number& channels,
                             bool rounds_up) const {
  Numbers shape{input_shape[0], channels};
  for (size_t axis = 0; axis < axes(); ++axis) {
    const Number& extent = input_shape[axis + 2];
    const int64_t step = stride[axis];
    const int64_t slack = is_same ? -1 : before[axis] + after[axis] - span(axis);
    Number count = (extent + (slack + step)) / step;
    if (rounds_up && !is_same) {  // No window may start in the padding at the end.
      count = min((extent + (slack + 2 * step - 1)) / step,
                  (extent + (before[axis] + step - 1)) / step);
    }
    require(!count.is_sure() || count.guess() > 0, "its window is larger than its input");
    shape.push_back(count.guess() > 0 ? count : Number::unknown(1));
  }
  return shape;
}

Convolution::Convolution(const Node& node, const Edge& weights)
    : window_(node, kernel_of(weights)), groups_(node.integer("group", 1)) {
  window_.settle(node.input().shape());
  output_shape_ = window_.output_shape(node.input().shape(), weights.shape()[0], false);
}

Value Convolution::emit(Builder& builder, Value x, const ConstTensor& weights,
                        const std::optional<ConstTensor>& bias, const Quantization& of_input,
                        const Quantization& of_weights) const {
  ConvOptions options{.stride = window_.stride,
                      .padding = window_.padding(),
                      .dilation = window_.dilation,
                      .groups = groups_};
  if (writes_padding()) {
    x = window_.padded(builder, x, PadMode::zero);
  } else if (window_.is_same) {
    options.padding = Padding::same();
  }
  return builder.network().conv(x, weights, bias, options, of_input, of_weights);
}

}  // namespace tilefold::onnx

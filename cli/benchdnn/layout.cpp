#include "cli/benchdnn/layout.hpp"

#include <algorithm>
#include <utility>

#include "cli/text.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

constexpr std::string_view kAxes = "abcdefghijkl";  // As many as oneDNN has.

// Rewrites a permutation of `axes` with the letters from a.
std::optional<std::string> rename_axes(std::string_view text, std::string_view axes) {
  if (!std::is_permutation(text.begin(), text.end(), axes.begin(), axes.end())) return std::nullopt;
  std::string tag(text);
  for (char& letter : tag) letter = static_cast<char>('a' + axes.find(letter));
  return tag;
}

std::optional<std::string> plain_order(std::string_view text) {
  for (const char* axes : {"nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw",
                           "goihw", "goidhw", "tn", "tnc", "ldnc", "ldio", "ldgo", "ldigo"}) {
    if (std::optional<std::string> order = rename_axes(text, axes)) return order;
  }
  std::string named(text);
  if (std::erase(named, 'x') <= 1 && !text.empty() &&
      rename_axes(named, kAxes.substr(0, named.size()))) {
    return std::string(text);
  }
  return std::nullopt;
}

// The shape in which a block of channels counts as one.
Shape in_blocks(Shape shape, int64_t block) {
  if (block > 1) shape[1] = (shape[1] + block - 1) / block;
  return shape;
}

}  // namespace

std::optional<Tag> parse_tag(std::string_view written) {
  // Case is dropped, since a tag's capitals only repeat which axes have blocks.
  const std::string text = lower_case(written);
  if (text == "any") return Tag{"axb"};
  if (std::optional<std::string> order = plain_order(text)) return Tag{*order};
  const size_t digit = text.find_first_of("0123456789");
  const std::string axes = text.substr(0, digit);
  if (digit == std::string::npos || axes.empty() ||
      axes.find_first_not_of("abcdefghijklnowx") != std::string::npos) {
    throw UsageError("'" + std::string(written) +
                     "' is not a layout, such as any, abx, axb, acdb, nchw, nhwc or nChw16c");
  }
  const std::string block = text.substr(digit);
  if ((is_one_of(axes, "ab abx abc abcd abcde") && is_one_of(block, "8b 16b")) ||
      (is_one_of(axes, "ncw nchw ncdhw") && is_one_of(block, "8c 16c"))) {
    return Tag{plain_order(axes).value_or(""), block.starts_with('8') ? 8 : 16};
  }
  return std::nullopt;
}

int64_t Format::offset(Index index) const {
  int64_t within = 0;
  if (block > 1) within = std::exchange(index[1], index[1] / block) % block;
  return std::inner_product(strides.begin(), strides.end(), index.begin(), within);
}

Shape Format::padded_shape() const {
  Shape padded = in_blocks(shape, block);
  if (block > 1) padded[1] *= block;
  return padded;
}

size_t Format::bytes() const {
  if (element_count(shape) == 0) return 0;
  Index last{};
  std::ranges::transform(padded_shape(), last.begin(), [](int64_t extent) { return extent - 1; });
  return static_cast<size_t>(offset(last) + 1) * number_type(type).bytes;
}

size_t Format::row_axis() const {
  const auto merit = [&](size_t axis) {
    return std::pair(block > 1 && axis == 1 ? -1 : std::min<int64_t>(shape[axis], 8),
                     -strides[axis]);
  };
  size_t best = 0;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if (merit(axis) > merit(best)) best = axis;
  }
  return best;
}

bool Format::is_nested() const {
  const Shape extents = in_blocks(shape, block);
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] > 1) axes.emplace_back(strides[axis], extents[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t last = block - 1;
  for (const auto& [stride, extent] : axes) {
    if (stride <= last) return false;
    last += (extent - 1) * stride;
  }
  return true;
}

std::optional<Format> dense_format(const Shape& shape, int32_t type, const Tag& tag) {
  std::string order = tag.order;
  if (const size_t x = order.find('x'); x != std::string::npos) {
    const size_t named = order.size() - 1;
    order.replace(x, 1, kAxes.substr(0, std::max(named, shape.size())), named);
  }
  if (shape.size() == 1 && tag.order == "abx" && tag.block == 1) order = "a";
  if (order.size() != shape.size()) return std::nullopt;
  const Shape extents = in_blocks(shape, tag.block);
  Format format{shape, Shape(shape.size()), type, tag.block};
  int64_t stride = tag.block;
  for (const char letter : std::string(order.rbegin(), order.rend())) {
    const auto axis = static_cast<size_t>(letter - 'a');
    format.strides[axis] = stride;
    stride *= std::max<int64_t>(extents[axis], 1);
  }
  return format;
}

Format plain_format(const Shape& shape, int32_t type, const std::string& order) {
  return dense_format(shape, type, {order}).value_or(Format{});
}

}  // namespace tilefold::cli

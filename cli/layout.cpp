#include "cli/layout.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

// Rewrites a permutation of `axes` with the letters from a.
std::optional<Tag> rename_axes(std::string_view text, std::string_view axes) {
  if (!std::is_permutation(text.begin(), text.end(), axes.begin(), axes.end())) return std::nullopt;
  Tag tag(text);
  for (char& letter : tag) letter = static_cast<char>('a' + axes.find(letter));
  return tag;
}

}  // namespace

std::optional<Tag> parse_tag(std::string_view text) {
  if (text == "any") return "axb";
  for (const char* axes :
       {"ncw", "nchw", "ncdhw", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw"}) {
    if (std::optional<Tag> tag = rename_axes(text, axes)) return tag;
  }
  std::string named(text);
  if (std::erase(named, 'x') <= 1 && !text.empty() &&
      rename_axes(named, std::string_view("abcdef").substr(0, named.size()))) {
    return Tag(text);
  }
  const auto has = [&](int (*kind)(int)) {
    return std::any_of(text.begin(), text.end(), [&](unsigned char c) { return kind(c) != 0; });
  };
  if (has(isupper) && has(isdigit)) return std::nullopt;
  throw UsageError("'" + std::string(text) +
                   "' is not a layout, such as any, abx, axb, acdb, nchw or nhwc");
}

std::optional<Shape> dense_strides(const Shape& shape, const Tag& tag) {
  Tag order = tag;
  if (const size_t x = order.find('x'); x != Tag::npos) {
    const size_t named = order.size() - 1;
    order.replace(x, 1, std::string_view("abcdef").substr(0, std::max(named, shape.size())), named);
  }
  if (order.size() != shape.size()) return std::nullopt;
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const char letter : Tag(order.rbegin(), order.rend())) {
    const auto axis = static_cast<size_t>(letter - 'a');
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

size_t span_of(const Shape& shape, const Shape& strides) {
  if (element_count(shape) == 0) return 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return static_cast<size_t>(last) + 1;
}

bool is_nested(const Shape& shape, const Shape& strides) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.emplace_back(strides[axis], shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t last = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= last) return false;
    last += (extent - 1) * stride;
  }
  return true;
}

}  // namespace tilefold::cli

// Memory layouts: benchdnn's tags, and the strides that they stand for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "reference/number_type.hpp"
#include "reference/view.hpp"

namespace tilefold::cli {

using namespace reference;

struct Tag {
  /// Logical axes as letters from a, outermost first. x stands for the axes that no letter names,
  /// so "axb" is channels-last at any rank.
  std::string order;
  int64_t block = 1;  // The channels in a block, which then lie innermost.
};

/// Reads "any", "axb", "acdb", "nhwc", "goihw", "nChw8c", "aBx16b" and the like. The result is
/// empty for a blocking that the library lacks. Throws UsageError.
std::optional<Tag> parse_tag(std::string_view written);

/// A tilefold_tensor without its data. Strides are not negative.
struct Format {
  Shape shape{};
  Shape strides{};
  int32_t type = TILEFOLD_F32;
  int64_t block = 1;

  bool is_float() const { return !number_type(type).is_integer(); }
  /// An element's distance from the first, in elements.
  int64_t offset(Index index) const;
  /// The shape with its channels rounded up to whole blocks.
  Shape padded_shape() const;
  /// The bytes from the first element to the last, gaps and padding included.
  size_t bytes() const;
  /// The axis that is quickest to walk along: one without blocks, preferably long, and then
  /// innermost.
  size_t row_axis() const;
  /// Whether no two elements can share an address.
  bool is_nested() const;
};

/// A format without gaps, or nothing if the tag is for another rank.
std::optional<Format> dense_format(const Shape& shape, int32_t type, const Tag& tag);

/// A format without gaps or blocks. The order has an x, and so fits any rank from 2.
Format plain_format(const Shape& shape, int32_t type, const std::string& order);

/// The format of `count` adjacent elements.
inline Format row_of(size_t count, int32_t type) {
  return {{static_cast<int64_t>(count)}, {1}, type};
}

}  // namespace tilefold::cli

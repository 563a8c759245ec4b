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
  int64_t block = 1;  // Of channels, which then lie innermost.
};

/// Reads "any", "axb", "acdb", "nhwc", "goihw", "nChw8c", "aBx16b" and the like. Empty for a
/// blocking that the library lacks. Throws UsageError.
std::optional<Tag> parse_tag(std::string_view written);

/// A tilefold_tensor without its data. Strides are not negative.
struct Format {
  Shape shape{};
  Shape strides{};
  int32_t type = TILEFOLD_F32;
  int64_t block = 1;

  bool is_float() const { return !number_type(type).is_integer(); }
  /// In elements.
  int64_t offset(Index index) const;
  /// With the rest of the last block of channels.
  Shape padded_shape() const;
  /// From the first element to the last, gaps and padding included.
  size_t bytes() const;
  /// An axis that is quick to walk: with one stride throughout, long, and otherwise innermost.
  size_t row_axis() const;
  /// Whether no two elements can share an address.
  bool is_nested() const;
};

/// Empty if the tag is for another rank.
std::optional<Format> dense_format(const Shape& shape, int32_t type, const Tag& tag);

/// Dense and without blocks, in an order that has an x and so fits any rank from 2.
Format plain_format(const Shape& shape, int32_t type, const std::string& order);

/// Adjacent elements.
inline Format row_of(size_t count, int32_t type) {
  return {{static_cast<int64_t>(count)}, {1}, type};
}

}  // namespace tilefold::cli

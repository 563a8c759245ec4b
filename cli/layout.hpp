// Memory layouts: benchdnn's tags, and the strides that they stand for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "cli/view.hpp"

namespace tilefold::cli {

/// A plain layout: logical axes as letters from a, outermost first. x stands for the axes that no
/// letter names, so "axb" is channels-last at any rank.
using Tag = std::string;

/// Reads "any", "axb", "acdb", "nhwc", "goihw" and the like. Empty for a blocked layout.
/// Throws UsageError.
std::optional<Tag> parse_tag(std::string_view text);

/// The strides of a dense tensor. Empty if the tag is for another rank.
std::optional<Shape> dense_strides(const Shape& shape, const Tag& tag);

/// The elements from the first to the last, gaps included. Strides are not negative.
size_t span_of(const Shape& shape, const Shape& strides);

/// Whether no two elements can share an address.
bool is_nested(const Shape& shape, const Shape& strides);

}  // namespace tilefold::cli

// The regular expressions of --match.
#pragma once

#include <cstddef>
#include <string_view>

namespace tilefold::cli {

inline constexpr size_t kMaxPatternBytes = 1 << 10;

/// Whether the pattern matches a part of the text, in time proportional to the product of their
/// lengths. Only a single character or a class may be repeated. Throws UsageError at a malformed
/// pattern, whatever the text.
bool contains_match(std::string_view text, std::string_view pattern);

}  // namespace tilefold::cli

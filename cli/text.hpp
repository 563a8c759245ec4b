// Small helpers for reading and writing text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tilefold::cli {

/// A fault in what the user wrote.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Splits at each separator. It keeps empty parts, so the result is never empty.
std::vector<std::string> split(std::string_view text, char separator);

std::string join(const std::vector<std::string>& parts, std::string_view separator = " ");

/// Whether `word` is among `words`, which spaces separate.
bool is_one_of(std::string_view word, std::string_view words);

std::string lower_case(std::string_view text);

/// Splits UTF-8 at all of Unicode's spaces, and at the byte-order marks that joining files leaves.
std::vector<std::string> words_in(const std::string& text);

/// How many digits it starts with.
size_t leading_digits(std::string_view text);

/// The limit on any count. It is past any memory, yet so small that no count of bytes overflows.
inline constexpr int64_t kMaxCount = int64_t{1} << 48;

int64_t parse_integer(std::string_view text, int64_t low = 0, int64_t high = kMaxCount);
float parse_float(const std::string& text);

/// The text with escapes such as \n and \x1b for what is not printable UTF-8, which could steer a
/// terminal.
std::string printable(std::string_view text);

/// The printable word, as a POSIX shell must be given it.
std::string shell_word(std::string_view word);

/// A size such as "48 KiB" or "1.25 MiB".
std::string format_bytes(size_t bytes);

}  // namespace tilefold::cli

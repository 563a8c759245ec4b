// Reads a text file line by line, whichever Unicode encoding and line ends it was saved with.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>

namespace tilefold::cli {

inline constexpr size_t kMaxLineBytes = 16 << 20;

/// The command's text is UTF-8. On Windows, a path would take plain `char` for a code page.
inline std::filesystem::path path_of(const std::string& text) {
  return std::u8string(text.begin(), text.end());
}
inline std::string text_of(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

/// Takes a line in UTF-8 without its end, and the line's number from 1.
using LineReader = std::function<void(const std::string& line, size_t number)>;

/// The text is UTF-8, unless its start shows it to be UTF-16 or UTF-32. Lines end in LF, CRLF or
/// CR. Both throw UsageError.
void read_lines(std::istream& bytes, const LineReader& read);
void read_lines(const std::filesystem::path& path, const LineReader& read);

}  // namespace tilefold::cli

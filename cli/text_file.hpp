// Text as people save it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace tilefold::cli {

inline constexpr size_t kMaxLineBytes = 16 << 20;

/// Takes a line without its end, and its number from 1.
using LineReader = std::function<void(const std::string& line, size_t number)>;

/// Lines end in LF, CRLF or CR. They come in UTF-8, also where a byte-order mark says UTF-16.
/// Both throw UsageError.
void read_lines(std::istream& text, const LineReader& read);
void read_lines(const std::filesystem::path& path, const LineReader& read);

/// With straight quotes and plain spaces for an editor's fancy ones, and no byte-order marks.
std::string straightened(std::string_view text);

}  // namespace tilefold::cli

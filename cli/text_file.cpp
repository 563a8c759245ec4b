#include "cli/text_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? code : 0xFF80U >> more | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

// Bytes, or the characters of UTF-16. Negative at the end.
class Characters {
 public:
  explicit Characters(std::streambuf& bytes) : bytes_(bytes) {
    // No text in UTF-8 starts with either byte.
    const int first = bytes.sgetc();
    if (first != 0xFF && first != 0xFE) return;
    if (bytes.snextc() != (first ^ 1)) throw UsageError("the file is not UTF-8 or UTF-16 text");
    bytes.sbumpc();
    wide_ = true;
    low_byte_first_ = first == 0xFF;
  }

  bool is_wide() const { return wide_; }

  int next() {
    if (!wide_) return bytes_.sbumpc();
    const int unit = next_unit();
    if (unit < 0xD800 || unit >= 0xDC00) return unit;
    return 0x10000 + ((unit & 0x3FF) << 10 | (next_unit() & 0x3FF));
  }

 private:
  int next_unit() {
    const int first = bytes_.sbumpc();
    const int second = bytes_.sbumpc();
    if (second < 0) return second;
    return low_byte_first_ ? first | second << 8 : first << 8 | second;
  }

  std::streambuf& bytes_;
  bool wide_ = false;
  bool low_byte_first_ = false;
};

}  // namespace

void read_lines(std::istream& text, const LineReader& read) {
  Characters characters(*text.rdbuf());
  std::string line;
  size_t number = 1;
  for (int now = characters.next(), last = 0; now >= 0;
       last = std::exchange(now, characters.next())) {
    if (now == '\n' && last == '\r') continue;
    if (now == '\n' || now == '\r') {
      read(line, number++);
      line.clear();
    } else if (line.size() >= kMaxLineBytes) {
      throw UsageError(fmt::format("line {} is over {} long", number, format_bytes(kMaxLineBytes)));
    } else if (characters.is_wide()) {
      append_utf8(line, static_cast<uint32_t>(now));
    } else {
      line += static_cast<char>(now);
    }
  }
  read(line, number);
}

void read_lines(const std::filesystem::path& path, const LineReader& read) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, but cannot be read.
  if (file.fail()) {
    throw UsageError("cannot read the file: " + std::generic_category().message(errno));
  }
  read_lines(file, read);
}

std::string straightened(std::string_view text) {
  using Swap = std::pair<std::string_view, std::string_view>;
  static constexpr std::array kSwaps{
      Swap{"\u201C", "\""}, Swap{"\u201D", "\""}, Swap{"\u201E", "\""}, Swap{"\u2018", "'"},
      Swap{"\u2019", "'"},  Swap{"\u00A0", " "},  Swap{"\uFEFF", ""}};
  std::string plain;
  bool after_ascii = true;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    const auto* const swap = std::ranges::find_if(
        kSwaps, [&](const Swap& one) { return byte >= 0x80 && text.starts_with(one.first); });
    if (swap != kSwaps.end()) {
      plain += swap->second;
    } else if (after_ascii && 0x91 <= byte && byte <= 0x94) {  // Not UTF-8, so Windows-1252.
      plain += byte < 0x93 ? '\'' : '"';
    } else {
      plain += text.front();
    }
    after_ascii = byte < 0x80;
    text.remove_prefix(swap != kSwaps.end() ? swap->first.size() : 1);
  }
  return plain;
}

}  // namespace tilefold::cli

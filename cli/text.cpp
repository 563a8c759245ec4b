#include "cli/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace tilefold::cli {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

bool is_one_of(std::string_view word, std::string_view words) {
  for (size_t end = words.find(' '); words.substr(0, end) != word; end = words.find(' ')) {
    if (end == std::string_view::npos) return false;
    words.remove_prefix(end + 1);
  }
  return true;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string> words_in(const std::string& text) {
  static const RE2 next_word(R"(([^\s\v\pZ\x{FEFF}]+))");
  std::vector<std::string> words;
  re2::StringPiece rest(text);
  for (std::string word; RE2::FindAndConsume(&rest, next_word, &word);) words.push_back(word);
  return words;
}

size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

int64_t parse_integer(std::string_view text, int64_t low, int64_t high) {
  int64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < low || value > high) {
    throw UsageError(fmt::format("'{}' is not a whole number from {} to {}", text, low, high));
  }
  return value;
}

float parse_float(const std::string& text) {
  char* stop = nullptr;
  const float value = std::strtof(text.c_str(), &stop);
  if (text.empty() || stop != text.c_str() + text.size() || std::isnan(value)) {
    throw UsageError(fmt::format("'{}' is not a number", text));
  }
  return value;
}

std::string printable(std::string_view text) {
  std::string shown;
  // fmt would also escape quotes and backslashes, so it gets what lies between them.
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\"\\"), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, end));
    shown.append(quoted, 1, quoted.size() - 2).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return shown;
}

std::string shell_word(std::string_view word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("-_=+:.,/").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return std::string(word);
  return fmt::format("'{}'", join(split(printable(word), '\''), "'\\''"));
}

std::string format_bytes(size_t bytes) {
  const double kib = static_cast<double>(bytes) / 1024;
  if (kib < 1) return fmt::format("{} B", bytes);
  return kib < 1024 ? fmt::format("{:.4g} KiB", kib) : fmt::format("{:.4g} MiB", kib / 1024);
}

}  // namespace tilefold::cli

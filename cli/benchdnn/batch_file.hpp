// Splits a batch file into words, and escapes words for one.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tilefold::cli {

struct Token {
  std::string text;
  size_t line = 0;  // The line on which it starts, from 1.
  bool operator==(const Token&) const = default;
};

/// Splits at white space, drops # comments, and joins a word that ends in \ to the next.
std::vector<Token> tokenize(std::string_view text);

/// Likewise, but hands each word over as it is read. Both throw UsageError.
void read_batch_file(const std::filesystem::path& path,
                     const std::function<void(const Token&)>& read);

/// The word as a batch file can hold it: printable, with escapes also for what would split it or
/// join it to the next.
std::string batch_word(std::string_view word);

}  // namespace tilefold::cli

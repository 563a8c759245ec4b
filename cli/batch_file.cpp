#include "cli/batch_file.hpp"

#include <fmt/format.h>

#include <sstream>

#include "cli/text.hpp"
#include "cli/text_file.hpp"

namespace tilefold::cli {
namespace {

template <class Source>
std::vector<Token> tokens_of(Source& source) {
  std::vector<Token> tokens;
  bool joining = false;
  read_lines(source, [&](const std::string& line, size_t number) {
    if (line.find('\0') != std::string::npos) {
      throw UsageError(
          fmt::format("line {} is not text in UTF-8, or in UTF-16 with a byte-order mark", number));
    }
    std::istringstream words(straightened(line));
    for (std::string word; words >> word && !word.starts_with('#');) {
      // A backslash that stands alone, as in "a, \", continues the word before it.
      if (tokens.empty() || (!joining && word != "\\")) tokens.push_back({"", number});
      joining = word.ends_with('\\');
      tokens.back().text += joining ? word.substr(0, word.size() - 1) : word;
    }
  });
  std::erase_if(tokens, [](const Token& token) { return token.text.empty(); });
  return tokens;
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return tokens_of(stream);
}

std::vector<Token> read_batch_file(const std::filesystem::path& path) { return tokens_of(path); }

}  // namespace tilefold::cli

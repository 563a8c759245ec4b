#include "cli/batch_file.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include "cli/text.hpp"

namespace tilefold::cli {

std::vector<Token> tokenize(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::vector<Token> tokens;
  bool joining = false;
  size_t line_number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++line_number;
    std::istringstream words(line);
    for (std::string word; words >> word && !word.starts_with('#');) {
      // A backslash that stands alone, as in "a, \", continues the word before it.
      if (tokens.empty() || (!joining && word != "\\")) tokens.push_back({"", line_number});
      joining = word.ends_with('\\');
      tokens.back().text += joining ? word.substr(0, word.size() - 1) : word;
    }
  }
  std::erase_if(tokens, [](const Token& token) { return token.text.empty(); });
  return tokens;
}

std::vector<Token> read_batch_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file.read(block.data(), block.size()).gcount() > 0) {
    const std::string_view part(block.data(), static_cast<size_t>(file.gcount()));
    if (part.find('\0') != std::string_view::npos) {
      throw UsageError("the file is not ASCII or UTF-8 text");
    }
    text += part;
  }
  if (!file.eof()) {
    throw UsageError("cannot read the file: " + std::generic_category().message(errno));
  }
  return tokenize(text);
}

}  // namespace tilefold::cli

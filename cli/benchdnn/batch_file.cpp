#include "cli/benchdnn/batch_file.hpp"

#include <sstream>

#include "cli/text.hpp"
#include "cli/text_file.hpp"

namespace tilefold::cli {
namespace {

template <class Source>
void read_tokens(Source& source, const std::function<void(const Token&)>& read) {
  Token token;
  bool joining = false;
  read_lines(source, [&](const std::string& line, size_t number) {
    for (const std::string& word : words_in(line)) {
      if (word.starts_with('#')) break;
      // A backslash that stands alone, as in "a, \", continues the word before it.
      if (token.line == 0 || (!joining && word != "\\")) {
        if (!token.text.empty()) read(token);
        token = {"", number};
      }
      joining = word.ends_with('\\');
      token.text += joining ? word.substr(0, word.size() - 1) : word;
    }
  });
  if (!token.text.empty()) read(token);
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::istringstream stream{std::string(text)};
  std::vector<Token> tokens;
  read_tokens(stream, [&](const Token& token) { tokens.push_back(token); });
  return tokens;
}

void read_batch_file(const std::filesystem::path& path,
                     const std::function<void(const Token&)>& read) {
  read_tokens(path, read);
}

std::string batch_word(std::string_view word) {
  const std::string whole = join(split(printable(word), ' '), "\\x20");
  return whole.ends_with('\\') ? whole + "x5c" : whole;
}

}  // namespace tilefold::cli

#include "cli/pattern.hpp"

#include <algorithm>
#include <bitset>
#include <cctype>
#include <string>
#include <vector>

#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

// Reads the pattern once, and carries along every place in the text that it can have reached.
class Matcher {
 public:
  Matcher(std::string_view text, std::string_view pattern) : text_(text), rest_(pattern) {}

  bool search() {
    const Places ends = alternatives(Places(text_.size() + 1, true));
    if (!rest_.empty()) throw UsageError("a ) closes no group");
    return std::find(ends.begin(), ends.end(), true) != ends.end();
  }

 private:
  using Places = std::vector<bool>;
  using Class = std::bitset<256>;

  bool take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  unsigned char literal() {
    const bool escaped = take('\\');
    if (rest_.empty()) throw UsageError("the pattern ends too soon");
    const auto c = static_cast<unsigned char>(rest_.front());
    if (escaped && std::isalnum(c) != 0) {
      throw UsageError("\\ goes only before punctuation; write a class such as [0-9]");
    }
    rest_.remove_prefix(1);
    return c;
  }

  Class character_class() {
    if (take('.')) return ~Class();
    if (rest_.find_first_of("*+?{") == 0) {
      throw UsageError("only a character or a class can be repeated, by one of *, + and ?");
    }
    if (!take('[')) return Class().set(literal());
    const bool negated = take('^');
    Class members;
    do {
      const size_t first = literal();
      const size_t last = !rest_.starts_with("-]") && take('-') ? literal() : first;
      for (size_t c = first; c <= last; ++c) members.set(c);
    } while (!take(']'));
    return negated ? ~members : members;
  }

  Places characters(const Places& starts) {
    const Class members = character_class();
    const bool star = take('*');
    const bool repeats = star || take('+');
    const bool optional = star || (!repeats && take('?'));
    Places ends = optional ? starts : Places(starts.size());
    for (size_t i = 0; i < text_.size(); ++i) {
      const bool reached = starts[i] || (repeats && ends[i]);
      if (reached && members[static_cast<unsigned char>(text_[i])]) ends[i + 1] = true;
    }
    return ends;
  }

  Places sequence(Places places) {
    while (!rest_.empty() && rest_.find_first_of("|)") != 0) {
      if (take('^')) {
        std::fill(places.begin() + 1, places.end(), false);
      } else if (take('$')) {
        std::fill(places.begin(), places.end() - 1, false);
      } else if (take('(')) {
        places = alternatives(places);
        if (!take(')')) throw UsageError("a ( is not closed");
      } else {
        places = characters(places);
      }
    }
    return places;
  }

  Places alternatives(const Places& starts) {
    Places ends = sequence(starts);
    while (take('|')) {
      const Places more = sequence(starts);
      for (size_t i = 0; i < ends.size(); ++i) ends[i] = ends[i] || more[i];
    }
    return ends;
  }

  std::string_view text_;
  std::string_view rest_;  // Of the pattern.
};

}  // namespace

bool contains_match(std::string_view text, std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    throw UsageError("a pattern is at most " + format_bytes(kMaxPatternBytes) + " long");
  }
  return Matcher(text, pattern).search();
}

}  // namespace tilefold::cli

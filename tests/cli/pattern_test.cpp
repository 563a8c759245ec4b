#include "cli/pattern.hpp"

#include <regex>

#include "support.hpp"

namespace tilefold::cli {
namespace {

TEST(Pattern, AgreesWithTheStandardLibrary) {
  const std::vector<std::string> parts =
      split("a b . a* b+ .? .* [ab] [^a]+ [a-c]* [b-] \\. ^ $ | (a|bc) (b*|^c) (a(b|c+)) ()", ' ');
  Random random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string pattern;
    for (int64_t i = random.below(6); i > 0; --i) pattern += parts[random.next() % parts.size()];
    const std::regex standard(pattern);
    for (std::string text; text.size() < 8; text += "aabbc.-"[random.below(7)]) {
      ASSERT_EQ(contains_match(text, pattern), std::regex_search(text, standard))
          << pattern << " in " << text;
    }
  }
}

TEST(Pattern, NeverBacktracks) {
  std::string pattern;
  while (pattern.size() + 8 < kMaxPatternBytes) pattern += "(a*|.*)";
  const std::string text(2000, 'a');
  EXPECT_FALSE(contains_match(text, pattern + "b"));
  EXPECT_TRUE(contains_match(text + "b", pattern + "b"));
}

TEST(Pattern, NamesWhatIsWrong) {
  for (const auto& [pattern, cause] : {std::pair("(a+)+", "can be repeated"),
                                       {"*a", "can be repeated"},
                                       {"a{2}", "can be repeated"},
                                       {"(a", "not closed"},
                                       {"a)", "closes no group"},
                                       {"[a-", "ends too soon"},
                                       {"a\\", "ends too soon"},
                                       {"\\d", "[0-9]"}}) {
    EXPECT_THAT(error_of("--match=" + std::string(pattern) + " ic1oc1iw1kw1"), HasSubstr(cause));
  }
  EXPECT_THAT(error_of("--match=" + std::string(kMaxPatternBytes + 1, '(')), HasSubstr("at most"));
}

}  // namespace
}  // namespace tilefold::cli

// Every instruction of the NEON back end, against LLVM's assembler. It runs on any host.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/os.hpp"
#include "jit/arm/assemble.hpp"
#include "jit/builder.hpp"
#include "reference/random.hpp"
#include "tests/support/backends.hpp"

namespace tilefold::impl::jit::arm {
namespace {

std::vector<const Form*> all_forms() {
  struct Forms {
    Forms(const Form& form) : forms{&form} {}
    Forms(const Transfer& transfer) : forms{&transfer.scaled, &transfer.unscaled} {}
    std::vector<const Form*> forms;
  };
  std::vector<const Form*> all;
  for (const Forms& each : std::initializer_list<Forms>{
#include "neon_forms.inc"
       }) {
    all.insert(all.end(), each.forms.begin(), each.forms.end());
  }
  return all;
}

std::string text_of(const Line& line) {
  const auto or_stack = [](int x) { return x == kStackPointer ? "sp" : concat("x", x); };
  std::string text;
  for (const char* next = line.form->text; *next != 0; ++next) {
    switch (*next == '%' ? *++next : 0) {
      case 'd': text += concat(line.d); break;
      case 'n': text += concat(line.n); break;
      case 'm': text += concat(line.m); break;
      case 'a': text += concat(line.a); break;
      case 'i': text += concat(line.immediate); break;
      case 'D': text += or_stack(line.d); break;
      case 'N': text += or_stack(line.n); break;
      default: text += *next;
    }
  }
  return text;
}

// A register that the text lacks is 0, and the two of a pair differ.
Line random_line(const Form& form, reference::Random& random) {
  const std::string_view text = form.text;
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  const auto number = [&](char name, int count = 32) {
    if (has(std::string{'x', '%', name})) return static_cast<int>(random.below(31));
    const bool is_used =
        has(std::string{'%', name}) || has(std::string{'%', char(name - 'a' + 'A')});
    return is_used ? static_cast<int>(random.below(count)) : 0;
  };
  Line line{&form, number('d'), number('n'), number('m', has("%m.h[") ? 16 : 32), 0, number('a')};
  while (has("%a") && line.a == line.d) line.a = number('a');
  while (has("%i")) {
    line.immediate = random.below(int64_t{2} << random.below(27));
    if (random.below(2) == 0) line.immediate = -line.immediate;
    if (form.takes(line.immediate)) break;
  }
  return line;
}

TEST(NeonEncoding, IsThatOfLlvm) {
  reference::Random random(1);
  std::vector<Line> lines;
  for (const Form* form : all_forms()) {
    for (int i = 0; i < 40; ++i) lines.push_back(random_line(*form, random));
  }
  const std::string path = concat(testing::TempDir(), "tilefold_neon_", os::process_id());
  {
    std::ofstream source(path + ".s");
    for (const Line& line : lines) source << text_of(line) << '\n';
  }
  // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe)
  ASSERT_EQ(std::system(concat("llvm-mc -triple=aarch64 -mattr=+v8.6a -show-encoding -o ", path,
                               ".txt ", path, ".s")
                            .c_str()),
            0);
  std::ifstream listing(path + ".txt");
  size_t count = 0;
  for (std::string text; std::getline(listing, text);) {
    const size_t start = text.find("encoding: [");
    if (start == std::string::npos) continue;
    uint32_t word = 0;
    for (size_t i = 0; i < 4; ++i)
      word |= std::stoul(text.substr(start + 11 + 5 * i, 4), nullptr, 16) << 8 * i;
    const Line& line = lines.at(count++);
    EXPECT_EQ(line.word(), word) << text_of(line);
  }
  EXPECT_EQ(count, lines.size());
  EXPECT_GT(all_forms().size(), 140U);
  std::filesystem::remove(path + ".s");
  std::filesystem::remove(path + ".txt");
}

// Gives the instructions between those that make and undo the frame.
std::vector<std::string> body_of(Builder& k) {
  const Listing listing = translate(k.finish(), k.target());
  std::vector<std::string> texts;
  for (size_t i = listing.constants.empty() ? 2 : 3; i + 2 < listing.lines.size(); ++i)
    texts.push_back(text_of(listing.lines[i]));
  return texts;
}

TEST(NeonCode, MovesPairsAndReusesConstantsAndFarAddresses) {
  Builder k(kNeon);
  const Vec a = k.load(Builder::field(1 << 20));
  const Vec b = k.load(Builder::field((1 << 20) + 16));
  const Vec x = max(0.F, a);
  const Vec y = max(0.F, b);
  k.store(Builder::field(32), x);
  k.store(Builder::field(48), y);
  EXPECT_EQ(body_of(k),
            (std::vector<std::string>{"add x15, x0, #256, lsl #12", "ldp q31, q30, [x15, #0]",
                                      "movi v0.2d, #0", "fmax v31.4s, v0.4s, v31.4s",
                                      "fmax v30.4s, v0.4s, v30.4s", "stp q31, q30, [x0, #32]"}));
}

}  // namespace
}  // namespace tilefold::impl::jit::arm

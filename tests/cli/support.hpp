// Runs the command, or its parser, inside the test's process.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "cli/arguments.hpp"
#include "cli/check/check.hpp"
#include "cli/command.hpp"
#include "cli/ops/core/array.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Outcome {
  int status = 0;
  std::string results;
  std::string notes;
};

template <class Action>
Outcome capture(const Action& action, bool terminal = false) {
  std::ostringstream results;
  std::ostringstream notes;
  Console console(results, notes, terminal);
  const int status = action(console);
  return {status, results.str(), notes.str()};
}

inline Outcome run(const std::string& line, bool terminal = false) {
  return capture([&](Console& console) { return run_command(split(line, ' '), console); },
                 terminal);
}

inline std::span<float> floats_of(const Array& array) {
  return {array.view().data, array.bytes().size() / sizeof(float)};
}

inline Request read(const std::string& line) { return read_arguments(split(line, ' ')); }

inline std::string error_of(const std::string& line) {
  try {
    read(line);
  } catch (const UsageError& error) {
    return error.what();
  }
  return "no error";
}

inline void expect_passes(const std::string& line, int count) {
  const Outcome outcome = run("check " + line);
  EXPECT_EQ(outcome.status, 0) << outcome.notes;
  EXPECT_THAT(outcome.results,
              testing::StartsWith(std::to_string(count) + " passed, 0 failed, 0 skipped"));
}

class WithFiles : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  /// Returns the flag that reads it.
  std::string write(const std::string& name, const std::string& text,
                    const std::string& flag = "--batch=") const {
    std::ofstream(folder_ / name) << text;
    return flag + (folder_ / name).string();
  }

 private:
  std::filesystem::path folder_ = testing::TempDir() + "tilefold" + std::to_string(getpid());
};

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

inline std::string utf16(const std::string& ascii, bool low_byte_first) {
  std::string wide = low_byte_first ? "\xFF\xFE" : "\xFE\xFF";
  for (const char c : ascii) wide += low_byte_first ? std::string{c, 0} : std::string{0, c};
  return wide;
}

/// Of ASCII text that ends in a line feed.
inline std::vector<std::string> as_people_save(const std::string& clean) {
  const std::string windows = replaced(clean, "\n", "\r\n");
  std::string upper = clean;
  for (char& c : upper) c = static_cast<char>(std::toupper(c));
  return {windows,
          "\uFEFF" + windows,
          utf16(windows, true),
          utf16(clean, false),
          upper,
          replaced(clean, "\n", "\r"),
          clean.substr(0, clean.size() - 1),
          replaced(clean, " ", "\t"),
          replaced(clean, " ", "\u00A0")};
}

/// What check prints once `plant` has had the data.
inline std::string verdict(const std::string& line, const std::function<void(const Data&)>& plant) {
  const Outcome outcome = capture([&](Console& console) {
    return check(read(line), console, [&](const Data& data, auto /*scratch*/) { plant(data); });
  });
  EXPECT_EQ(outcome.status, 1);
  return outcome.results;
}

}  // namespace tilefold::cli

// Runs the command, or its parser, inside the test's process.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "cli/arguments.hpp"
#include "cli/array.hpp"
#include "cli/check.hpp"
#include "cli/command.hpp"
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

/// What check prints once `plant` has had the data.
inline std::string verdict(const std::string& line, const std::function<void(const Data&)>& plant) {
  const Outcome outcome = capture([&](Console& console) {
    return check(read(line), console, [&](const Data& data, auto /*scratch*/) { plant(data); });
  });
  EXPECT_EQ(outcome.status, 1);
  return outcome.results;
}

}  // namespace tilefold::cli

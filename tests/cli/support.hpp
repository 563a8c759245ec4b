// Runs the command, or its parser, inside the test's process.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "cli/arguments.hpp"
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

inline Request read(const std::string& line) { return read_arguments(split(line, ' ')); }

inline std::string error_of(const std::string& line) {
  try {
    read(line);
  } catch (const UsageError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace tilefold::cli

// The calls in a log that ONEDNN_VERBOSE=1 or TILEFOLD_VERBOSE=1 made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tilefold::cli {

/// All the lines that state one problem.
struct LoggedCalls {
  std::vector<std::string> words;  // As the command takes them. None if there is an obstacle.
  std::string obstacle;            // Why they cannot be run.
  bool is_damaged = false;         // The lines are at fault.
  size_t line = 0;                 // Of the first.
  int64_t count = 0;
  double ms = 0;  // The median, so that a first call's warming up does not count.
};

struct Log {
  std::vector<LoggedCalls> calls;  // In the order in which they first appear.
  int threads = 0;                 // The most that it tells of, or 0.
};

/// Passes over whatever else the program printed. Throws UsageError.
Log read_log(const std::filesystem::path& path);

}  // namespace tilefold::cli

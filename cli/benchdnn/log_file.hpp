// Reads the calls in a log that ONEDNN_VERBOSE=1 or TILEFOLD_VERBOSE=1 made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tilefold::cli {

/// All the lines that state one problem.
struct LoggedCalls {
  std::vector<std::string> words;  // The flags and the descriptor, unless there is an obstacle.
  std::string obstacle;            // Why the calls cannot be run, if they cannot.
  bool is_damaged = false;         // The obstacle is that the lines are malformed.
  size_t line = 0;                 // The number of the first line.
  int64_t count = 0;
  double ms = 0;  // The median, so that a first call's warming up does not count.
};

struct Log {
  std::vector<LoggedCalls> calls;  // In the order in which they first appear.
  int threads = 0;                 // The most threads that it tells of, or 0.
};

/// Passes over whatever else the program printed. Throws UsageError.
Log read_log(const std::filesystem::path& path);

}  // namespace tilefold::cli

// Reads a command line, and the batch files and logs that it names, into a list of problems.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

inline constexpr size_t kMaxBatchDepth = 32;
inline constexpr size_t kMaxBatchFiles = 10'000;  // Each time that one is read counts.
inline constexpr size_t kMaxVariants = 100'000;   // The combinations of flags for one descriptor.
inline constexpr size_t kMaxProblems = 2'000'000;
inline constexpr size_t kMaxWordBytes = 16 << 10;

/// What bench times beside the library: f32 is the library itself, on the same problem in f32.
enum class Peer : uint8_t { none, onednn, f32 };

/// The flags that hold for the whole run, wherever they are written.
struct Options {
  int threads = 0;  // 0 stands for the sub-command's default.
  bool training = false;
  bool json = false;
  bool in_sequence = false;
  Peer peer = Peer::none;
  double zeros = 0;             // See Problem.
  double ms_per_problem = 300;  // The time for each side of a comparison.
  int64_t fixed_runs = 0;       // 0 stands for as many as the time allows.
};

/// All that the arguments ask for.
struct Request {
  Options options;
  std::vector<Problem> problems;
  std::map<std::string, int64_t> skipped;  // How many problems were skipped for each reason.

  // Logs also give the time of the skipped calls for each reason, and the program's thread count.
  std::map<std::string, double> skipped_ms;
  int logged_threads = 0;

  int64_t skipped_count() const;
  /// A line of text for each reason to skip.
  std::string skipped_lines() const;
};

/// Throws UsageError, with the file, line and word at fault.
Request read_arguments(std::span<const std::string> arguments);

}  // namespace tilefold::cli

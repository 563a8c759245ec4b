// With TILEFOLD_VERBOSE, each run of an operation writes a line that the command can replay.
#pragma once

#include <chrono>

#include "base/environment.hpp"
#include "ops/core/operation.hpp"

namespace tilefold::impl {

// The line goes out in one write, so that the lines of different threads do not mix.
inline void log_call(const Operation& operation, const Call& call,
                     std::chrono::duration<float, std::milli> time) {
  try {
    const std::string arguments = operation.command_line(call);
    if (arguments.empty()) return;
    os::write_log(concat("tilefold_verbose: --threads=", call.resources.executor.workers, " ",
                         arguments, " # ", time.count(), " ms\n"));
  } catch (const std::bad_alloc&) {  // The result is written, so the call must not fail now.
  }
}

// Calls run(), which does the call.
template <class Run>
void run_logged(const Operation& operation, const Call& call, const Run& run) {
  if (!environment().verbose) return run();
  const auto start = std::chrono::steady_clock::now();
  run();
  log_call(operation, call, std::chrono::steady_clock::now() - start);
}

}  // namespace tilefold::impl

// Turns the calls in a log into problems.
#pragma once

#include <filesystem>

#include "cli/arguments.hpp"

namespace tilefold::cli {

/// Adds a log's problems to the request. A call that cannot be run, or a line that is not
/// understood, is counted as skipped.
void add_logged_problems(const std::filesystem::path& path, Request& request);

}  // namespace tilefold::cli

// The whole tilefold command as a function, so that tests can run it in their own process.
#pragma once

#include <span>
#include <string>

#include "cli/console.hpp"

namespace tilefold::cli {

/// Takes the arguments after the program's name. Returns 0, or 1 for a failure, or 2 for a fault
/// in the arguments.
int run_command(std::span<const std::string> arguments, Console& console);

}  // namespace tilefold::cli

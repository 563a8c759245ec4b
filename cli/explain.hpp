// tilefold list, explain and info: the commands that run nothing.
#pragma once

#include "cli/arguments.hpp"
#include "cli/console.hpp"

namespace tilefold::cli {

/// All return the exit status.
int list(const Request& request, Console& console);
int explain(const Request& request, Console& console);
int info(Console& console);

}  // namespace tilefold::cli

// tilefold explain and tilefold info: what the library decides, and what it decides it from.
#pragma once

#include "cli/arguments.hpp"
#include "cli/console.hpp"

namespace tilefold::cli {

/// Both return the exit status.
int explain(const Request& request, Console& console);
int info(Console& console);

}  // namespace tilefold::cli

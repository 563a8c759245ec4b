// `tilefold bench`: times problems, alone or beside a peer.
#pragma once

#include "cli/arguments.hpp"
#include "cli/console.hpp"

namespace tilefold::cli {

/// Returns the exit status.
int bench(const Request& request, Console& console);

}  // namespace tilefold::cli

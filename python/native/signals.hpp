// Runs Python's signal handlers during long calls, so that Ctrl-C stops them.
#pragma once

#include <chrono>

namespace tilefold::python {

/// Each look takes the GIL, which a busy thread keeps for 5 ms.
constexpr std::chrono::milliseconds kSignalInterval{100};

/// On import, after the translator of the library's errors. A call whose handler raises then stops,
/// and raises the same.
void handle_signals_during_calls();

}  // namespace tilefold::python

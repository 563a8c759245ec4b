// Runs Python's signal handlers during long calls, so that Ctrl-C stops them.
#pragma once

#include <chrono>

namespace tilefold::python {

/// The time between two checks for signals. Each takes the GIL, which a busy thread keeps for 5 ms.
constexpr std::chrono::milliseconds kSignalInterval{100};

/// After this, a call stops if a signal's handler raises an exception, and raises that exception.
/// Call it on import, after the translator of the library's errors has been registered.
void handle_signals_during_calls();

}  // namespace tilefold::python

// The default executor. Its threads start when first needed, spin briefly and then sleep.
// It serves one call at a time; a call that finds it busy runs on its own thread.
#pragma once

#include "base/executor.hpp"

namespace tilefold::impl {

Executor default_executor();

// Sets the number of workers. 0 restores the default: one for each CPU that the process may use.
void set_default_workers(int count);

// Starts the threads ahead of a call that must not allocate.
void start_default_workers(int count);

}  // namespace tilefold::impl

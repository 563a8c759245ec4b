// No exception crosses the C ABI: each becomes a status and a message.
#pragma once

#include "base/interruption.hpp"
#include "tilefold/tilefold.h"

namespace tilefold::impl::api {

// Gives the status for the exception that is being handled, and saves its message for the thread.
tilefold_status report_failure(const char* subject) noexcept;

// Runs the body of a C function, which the host may interrupt. `subject` starts any error message.
template <class Body>
tilefold_status guarded(const char* subject, const Body& body) noexcept {
  try {
    const Interruptible call;
    body();
    return TILEFOLD_OK;
  } catch (...) {
    return report_failure(subject);
  }
}

}  // namespace tilefold::impl::api

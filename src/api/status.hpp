// No exception crosses the C ABI: each becomes a status and a message.
#pragma once

#include "base/interruption.hpp"
#include "tilefold/tilefold.h"

namespace tilefold::impl::api {

// Reports the exception that is being handled.
tilefold_status report_failure(const char* subject) noexcept;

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

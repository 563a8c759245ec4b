#pragma once

#include <mutex>

namespace tilefold::impl {

// Mutexes that a forked child never finds locked, because a fork waits for them. There are only a
// few, which their users share. `slow` may be held for milliseconds, and is taken before `quick`.
struct alignas(64) ForkSafeLocks {
  std::mutex slow;
  std::mutex quick;

  static ForkSafeLocks& next();
};

}  // namespace tilefold::impl

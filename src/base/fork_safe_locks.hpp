#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <new>

namespace tilefold::impl {

// Mutexes that a forked child never finds locked, because a fork waits for them. There are only a
// few, which their users share. `slow` may be held for milliseconds, and is taken before `quick`.
struct alignas(64) ForkSafeLocks {
  std::mutex slow;
  std::mutex quick;

  static ForkSafeLocks& next();

  // For what the whole process shares. They may be taken under another pair's `slow`.
  static ForkSafeLocks& global();
};

// A fork waits until it is gone. Its thread must wait for nothing meanwhile, and take no lock.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

// In place of a function's static variable, whose hidden lock a fork could leave held. Each lambda
// has its own value, and must not call made_once. The value is never destroyed, since other threads
// may still use it while the program ends.
template <class Make>
auto& made_once(const Make& make) {
  using Value = decltype(make());
  alignas(Value) static std::byte room[sizeof(Value)];
  static constinit std::atomic<Value*> value = nullptr;
  if (value == nullptr) {
    const std::lock_guard lock(ForkSafeLocks::global().slow);
    if (value == nullptr) value = new (room) Value(make());
  }
  return *value.load();
}

}  // namespace tilefold::impl

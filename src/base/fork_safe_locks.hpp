// Locks and one-time initialisation that stay usable in the child when the host program forks.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <new>

namespace tilefold::impl {

// A pair of mutexes that a forked child never finds locked, because a fork waits for them. There
// are only a few pairs, which their users share. `slow` may be held for milliseconds, and a thread
// that needs both takes it before `quick`.
struct alignas(64) ForkSafeLocks {
  std::mutex slow;
  std::mutex quick;

  // Hands out the pairs in turn.
  static ForkSafeLocks& next();

  // Gives the pair for what the whole process shares. It may be taken under another pair's `slow`.
  static ForkSafeLocks& global();
};

// While one of these lives, a fork waits. Its thread must not wait or take a lock in that time.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

// Returns the value that `make` gave on the first call. Use it in place of a function's static
// variable, whose hidden lock a fork could leave held. Each lambda has its own value, and must not
// call made_once. The value is never destroyed, since other threads may use it as the program ends.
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

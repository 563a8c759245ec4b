#include "base/fork_safe_locks.hpp"

#include <array>
#include <chrono>
#include <thread>

#include "base/os.hpp"

namespace tilefold::impl {
namespace {

using AllLocks = std::array<ForkSafeLocks, 17>;  // The last pair is the global one.

// They must serve the host's own constructors and destructors.
AllLocks& all_locks() {
#if defined(_WIN32)  // A mutex there may need both of its own, and no fork can catch this one's
                     // guard.
  static AllLocks& locks = *new AllLocks;
#else
  static constinit AllLocks locks;
#endif
  return locks;
}

constinit std::atomic<int> fork_delays = 0;

void lock_all() {
  for (ForkSafeLocks& locks : all_locks()) locks.slow.lock();
  for (ForkSafeLocks& locks : all_locks()) locks.quick.lock();
  while (fork_delays > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void unlock_all() {
  for (ForkSafeLocks& locks : all_locks()) {
    locks.quick.unlock();
    locks.slow.unlock();
  }
}

// This runs before the host's own constructors, which may use the library.
[[gnu::constructor(101)]] void hold_locks_across_forks() {
  os::on_fork({lock_all, unlock_all, unlock_all});
}

}  // namespace

ForkSafeLocks& ForkSafeLocks::next() {
  static constinit std::atomic<size_t> handed_out = 0;
  return all_locks()[handed_out++ % (all_locks().size() - 1)];
}

ForkSafeLocks& ForkSafeLocks::global() { return all_locks().back(); }

ForkDelay::ForkDelay() {
  const std::lock_guard unless_forking(ForkSafeLocks::global().quick);
  ++fork_delays;
}

ForkDelay::~ForkDelay() { --fork_delays; }

}  // namespace tilefold::impl

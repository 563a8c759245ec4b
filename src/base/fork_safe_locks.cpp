#include "base/fork_safe_locks.hpp"

#include <pthread.h>

#include <array>

namespace tilefold::impl {
namespace {

constinit std::array<ForkSafeLocks, 17> all_locks;  // The global ones last.

void lock_all() {
  for (ForkSafeLocks& locks : all_locks) locks.slow.lock();
  for (ForkSafeLocks& locks : all_locks) locks.quick.lock();
}

void unlock_all() {
  for (ForkSafeLocks& locks : all_locks) {
    locks.quick.unlock();
    locks.slow.unlock();
  }
}

// Before the host's own constructors, which may use the library.
[[gnu::constructor(101)]] void hold_locks_across_forks() {
  pthread_atfork(lock_all, unlock_all, unlock_all);
}

}  // namespace

ForkSafeLocks& ForkSafeLocks::next() {
  static constinit std::atomic<size_t> handed_out = 0;
  return all_locks[handed_out++ % (all_locks.size() - 1)];
}

ForkSafeLocks& ForkSafeLocks::global() { return all_locks.back(); }

}  // namespace tilefold::impl

#include "base/fork_safe_locks.hpp"

#include <pthread.h>

#include <array>
#include <atomic>

namespace tilefold::impl {
namespace {

constinit std::array<ForkSafeLocks, 16> all_locks;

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

}  // namespace

ForkSafeLocks& ForkSafeLocks::next() {
  [[maybe_unused]] static const int registered = pthread_atfork(lock_all, unlock_all, unlock_all);
  static std::atomic<size_t> handed_out = 0;
  return all_locks[handed_out++ % all_locks.size()];
}

}  // namespace tilefold::impl

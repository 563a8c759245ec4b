// Scratch is the memory that a plan needs only while it runs. The plan lays its arrays out when it
// is made, and finds them again in each call, in memory that is the caller's or is borrowed.
#pragma once

#include <optional>
#include <span>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/executor.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/scratch_lease.hpp"

namespace tilefold::impl {

// A slot says where an array lies in scratch.
template <class T>
struct Slot {
  int64_t offset = 0;
  T* in(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
};

// Lays arrays out one after another, each on a cache line.
class ScratchLayout {
 public:
  template <class T>
  Slot<T> add(int64_t count) {
    const Slot<T> slot{bytes_};
    bytes_ = std::min(kHuge, bytes_ + round_up(capped_product(count, sizeof(T)), kLineBytes));
    return slot;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

// The threads and the memory that a caller lends to one call.
struct Resources {
  Executor executor{};
  std::optional<std::span<std::byte>> scratch{};

  void require_scratch(int64_t bytes) const {
    if (scratch && std::ssize(*scratch) < bytes) {
      refuse("scratch has ", scratch->size(), " bytes, but this call needs ", bytes);
    }
  }
};

// The layout of all a plan's scratch: first the shared arrays, and then each worker's own.
class Scratch {
 public:
  explicit Scratch(int workers) : workers_(workers), shares_(shared.add<Team::Share>(workers)) {}

  int64_t bytes() const {
    return kLineBytes + shared.bytes() + capped_product(workers_, each.bytes());
  }

  // Borrows the memory once ahead of time, so that `use` then allocates nothing.
  void reserve(const Resources& resources) const {
    if (!resources.scratch) const ScratchLease reserved(bytes());
  }

  // Calls body(team, start of the shared arrays). The arrays are in the caller's scratch if that is
  // large enough, and otherwise in borrowed memory.
  template <class Body>
  auto use(const Resources& resources, const Body& body,
           Denormals denormals = Denormals::flushed) const {
    std::optional<ScratchLease> lease;
    std::byte* start = resources.scratch && std::ssize(*resources.scratch) >= bytes()
                           ? resources.scratch->data()
                           : lease.emplace(bytes()).bytes();
    start += -reinterpret_cast<uintptr_t>(start) % kLineBytes;
    return body(Team(resources.executor, workers_, shares_.in(start), denormals), start);
  }

  // Gives the start of a worker's own arrays.
  std::byte* of_worker(int worker, std::byte* start) const {
    return start + shared.bytes() + worker * each.bytes();
  }

  // Calls run(the worker's own arrays, task) for each task below `count`.
  template <class Run>
  void for_each_task(const Team& team, std::byte* start, int64_t count, const Run& run) const {
    team.run(count, [&](int worker, Team::Tasks tasks) {
      for (int64_t task = 0; tasks.take(task);) run(of_worker(worker, start), task);
    });
  }

  // Runs the tasks as `for_each_task` does and then calls finish(), all as one step that neither an
  // interruption nor a fork can split. A worker goes on until all tasks are taken, so a fork never
  // waits for the executor.
  template <class Run, class Finish>
  void change_in_one_step(const Team& team, std::byte* start, int64_t count, const Run& run,
                          const Finish& finish) const {
    const Uninterrupted to_the_end;
    std::atomic<int64_t> unfinished = count;
    team.run(count, [&](int worker, Team::Tasks tasks) {
      const ForkDelay delay;
      for (int64_t task = 0; tasks.take(task);) {
        run(of_worker(worker, start), task);
        if (--unfinished == 0) finish();
      }
    });
  }

  ScratchLayout shared;
  ScratchLayout each;  // Every worker has one of these.

 private:
  int workers_;
  Slot<Team::Share> shares_;
};

}  // namespace tilefold::impl

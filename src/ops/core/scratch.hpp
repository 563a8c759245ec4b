// The threads and the scratch of a call, for any operation.
#pragma once

#include <optional>
#include <span>

#include "base/error.hpp"
#include "base/executor.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/scratch_lease.hpp"

namespace tilefold::impl {

// The C ABI's numbers.
enum class Pass : int32_t { forward, backward_data, backward_weights };

inline void require_pass_without_weights(Pass pass, bool has_grad_output) {
  if (pass == Pass::backward_weights) {
    refuse("the pass is the weights' gradient, but this operation has no weights");
  }
  if (pass == Pass::forward && has_grad_output) {
    refuse("the output's gradient is given, but the forward pass takes none");
  }
  if (pass == Pass::backward_data && !has_grad_output) {
    refuse("the output's gradient is missing, but the backward pass needs it");
  }
}

// What a caller lends.
struct Resources {
  Executor executor{};
  std::optional<std::span<std::byte>> scratch{};

  void require_scratch(int64_t bytes) const {
    if (scratch && std::ssize(*scratch) < bytes) {
      refuse("scratch has ", scratch->size(), " bytes, but this call needs ", bytes);
    }
  }
};

// A driver lays its arrays out here when it is made, and finds them here when it runs.
class Workspace {
 public:
  explicit Workspace(int workers) : workers_(workers), shares_(shared.add<Team::Share>(workers)) {}

  int64_t bytes() const {
    return kLineBytes + shared.bytes() + capped_product(workers_, each.bytes());
  }

  // After this, `use` allocates nothing.
  void reserve(const Resources& resources) const {
    if (!resources.scratch) const ScratchLease reserved(bytes());
  }

  // Calls body(team, start of the shared arrays), in the caller's scratch if that is enough.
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

  // The start of a worker's own arrays.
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

  // Likewise, and then finish(), as one step that neither an interruption nor a fork can split.
  // A worker goes on until all tasks are taken, so a fork never waits for the executor.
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

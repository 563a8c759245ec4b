// Shares out a call's tasks among workers, which run on the default pool or on a caller's threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <new>

#include "base/arithmetic.hpp"
#include "base/float_mode.hpp"
#include "base/interruption.hpp"

namespace tilefold::impl {

constexpr int kMaxWorkers = 4096;

using Job = void (*)(void* argument, int32_t index);

// A source of threads. `run` calls job(argument, i) for each i below count, and waits for them all.
struct Executor {
  void (*run)(void* context, int32_t count, Job job, void* argument) = nullptr;
  void* context = nullptr;
  int workers = 1;
};

// The workers of one call. Each starts on its own contiguous share of the tasks, which keeps
// neighbours in one cache, and then takes what is left of the others' shares.
class Team {
 public:
  struct alignas(kLineBytes) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  // `shares` must have room for one Share for each worker.
  Team(const Executor& executor, int workers, Share* shares, Denormals denormals)
      : executor_(executor), workers_(workers), shares_(shares), denormals_(denormals) {}

  // One worker's source of tasks. `take` returns false when none is left, or the call is to stop.
  class Tasks {
   public:
    Tasks(const Team& team, int worker) : team_(team), share_(worker), unvisited_(team.workers_) {}

    bool take(int64_t& task) {
      for (; unvisited_ > 0; --unvisited_, share_ = (share_ + 1) % team_.workers_) {
        Share& share = team_.shares_[share_];
        task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) return !is_interrupted();
      }
      return false;
    }

   private:
    const Team& team_;
    int share_;
    int unvisited_;
  };

  // Calls work(worker, tasks) on each worker. Between them, they take each task below `count` once.
  // If the call is interrupted, this throws after all the workers have stopped.
  template <class Work>
  void run(int64_t count, const Work& work) const {
    for (int worker = 0; worker < workers_; ++worker) {
      const Range range = nth_share(count, workers_, worker);
      new (&shares_[worker]) Share{{range.begin}, range.end};
    }
    Interruptible* const call = Interruptible::current();
    auto body = [&](int worker) {
      const Interruptible::Work for_call(call);
      const KernelFloatMode mode(denormals_);
      work(worker, Tasks(*this, worker));
    };
    const Job job = [](void* argument, int32_t worker) {
      (*static_cast<decltype(body)*>(argument))(worker);
    };
    if (workers_ == 1 || count == 1) {
      body(0);
    } else {
      executor_.run(executor_.context, workers_, job, &body);
    }
    throw_if_interrupted();
  }

 private:
  Executor executor_;
  int workers_;
  Share* shares_;
  Denormals denormals_;
};

}  // namespace tilefold::impl

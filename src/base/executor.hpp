// Shares out a call's tasks among workers, which run on the default pool or on a caller's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>

#include "base/arithmetic.hpp"
#include "base/float_mode.hpp"
#include "base/interruption.hpp"

namespace tilefold::impl {

constexpr int kMaxWorkers = 4096;

using Job = void (*)(void* argument, int32_t index);

// Takes the place of a team's threads and of its shares. With it, one core can run the tasks of any
// number of workers and time each.
class Recorder {
 public:
  // Has `job` take each task below `count` once, in as many calls as it likes.
  virtual void run(int workers, int64_t count, Job job, void* argument) = 0;
  virtual bool take(int64_t& task) = 0;

 protected:
  ~Recorder() = default;
};

// A source of threads. `run` calls job(argument, i) for each i below count, and waits for them all.
struct Executor {
  void (*run)(void* context, int32_t count, Job job, void* argument) = nullptr;
  void* context = nullptr;
  int workers = 1;
  Recorder* recorder = nullptr;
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
    Tasks(const Team& team, int workers, int worker)
        : team_(team), workers_(workers), share_(worker), unvisited_(workers) {}

    bool take(int64_t& task) {
      if (Recorder* const recorder = team_.executor_.recorder) return recorder->take(task);
      for (; unvisited_ > 0; --unvisited_, share_ = (share_ + 1) % workers_) {
        Share& share = team_.shares_[share_];
        // Every worker ends by looking at all shares. Writes to them would have to take turns.
        if (unvisited_ < workers_ && share.next.load(std::memory_order_relaxed) >= share.end) {
          continue;
        }
        task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) return !is_interrupted();
      }
      return false;
    }

   private:
    const Team& team_;
    int workers_;
    int share_;
    int unvisited_;
  };

  // Calls work(worker, tasks) on each worker that gets a share. Between them, they take each task
  // below `count` once. If the call is interrupted, this throws after all the workers have stopped.
  template <class Work>
  void run(int64_t count, const Work& work) const {
    const int workers = static_cast<int>(std::clamp<int64_t>(count, 1, workers_));
    for (int worker = 0; worker < workers; ++worker) {
      const Range range = nth_share(count, workers, worker);
      new (&shares_[worker]) Share{{range.begin}, range.end};
    }
    Interruptible* const call = Interruptible::current();
    auto body = [&](int worker) {
      const Interruptible::Work for_call(call);
      const KernelFloatMode mode(denormals_);
      work(worker, Tasks(*this, workers, worker));
    };
    const Job job = [](void* argument, int32_t worker) {
      (*static_cast<decltype(body)*>(argument))(worker);
    };
    if (executor_.recorder != nullptr) {
      executor_.recorder->run(workers, count, job, &body);
    } else if (workers == 1) {
      body(0);
    } else {
      executor_.run(executor_.context, workers, job, &body);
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

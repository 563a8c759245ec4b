#include "base/thread_pool.hpp"

#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "base/os.hpp"

namespace tilefold::impl {
namespace {

// A waiting thread spins for this long before it sleeps, which is enough to bridge the gap
// between two layers of a network.
constexpr std::chrono::microseconds kSpinTime{100};

template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#if defined(__x86_64__)
    _mm_pause();
#endif
  }
  return true;
}

// One of the pool's threads, with room for the one job that has been posted to it.
class alignas(kLineBytes) Worker {
 public:
  explicit Worker(int index) : index_(index), thread_(os::start_thread([this] { serve(); })) {}
  ~Worker() {
    announce(State::dismissed);
    thread_.join();
  }

  void post(Job job, void* argument) {
    job_ = job;
    argument_ = argument;
    announce(State::posted);
  }

  // Returns when the posted job is done. If the thread has not yet woken, does the job itself.
  void finish() {
    if (run_posted_job()) return;
    wait_until([this] { return state_ == State::idle; });
  }

 private:
  enum class State { idle, posted, running, dismissed };

  void announce(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    { const std::lock_guard lock(mutex_); }  // A sleeper has now either seen it or begun to wait.
    changed_.notify_all();
  }

  template <class Condition>
  void wait_until(const Condition& condition) {
    if (spin_until(condition)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, condition);
    --sleepers_;
  }

  bool run_posted_job() {
    State expected = State::posted;
    if (!state_.compare_exchange_strong(expected, State::running)) return false;
    job_(argument_, index_);
    announce(State::idle);
    return true;
  }

  void serve() {
    while (state_ != State::dismissed) {
      wait_until([this] { return state_ == State::posted || state_ == State::dismissed; });
      run_posted_job();
    }
  }

  std::atomic<State> state_ = State::idle;
  std::atomic<int> sleepers_ = 0;
  Job job_ = nullptr;
  void* argument_ = nullptr;
  int index_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

// The workers, which serve one call at a time. That call claims the pool by setting `busy_`.
class Pool {
 public:
  // Ends the threads, unless a call is still using them. The pool stays busy from here on, so later
  // calls run on their own threads.
  void close() {
    if (claim()) workers_ = decltype(workers_)();
  }

  void start(int count) {
    if (!claim()) return;
    grow(count);
    busy_ = false;
  }

  void run(int count, Job job, void* argument) {
    const bool claimed = claim();
    const int helpers = claimed ? grow(count) : 0;
    for (int i = 0; i < helpers; ++i) workers_[i]->post(job, argument);
    job(argument, 0);
    for (int i = helpers + 1; i < count; ++i) job(argument, i);
    // If this thread forked in an interruption check, the child has none of them.
    for (int i = 0; i < helpers && i < std::ssize(workers_); ++i) workers_[i]->finish();
    if (claimed) busy_ = false;
  }

 private:
  bool claim() { return !busy_.exchange(true); }

  // Starts any missing threads, and returns how many can help the caller with `count` jobs.
  int grow(int count) {
    try {
      while (std::ssize(workers_) < count - 1) {
        workers_.push_back(std::make_unique<Worker>(static_cast<int>(workers_.size()) + 1));
      }
      return count - 1;
    } catch (const std::exception&) {
      return static_cast<int>(workers_.size());  // Carry on with the threads that there are.
    }
  }

  std::atomic<bool> busy_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
};

// The one pool. It is closed at exit but never destroyed, since other threads may still be calling.
constinit union LastingPool {
  constexpr LastingPool() : pool() {}
  ~LastingPool() { pool.close(); }
  Pool pool;
} lasting;

std::atomic<int> chosen_workers = 0;
std::atomic<int> available_cpus = 0;  // 0 until it is asked for.

// A child has none of its parent's threads, and may get other CPUs.
[[gnu::constructor(101)]] void start_afresh_after_forks() {
  const auto reset = [] {
    new (&lasting.pool) Pool;
    available_cpus = 0;
  };
  os::on_fork({.in_child = reset});
}

}  // namespace

Executor default_executor() {
  int workers = chosen_workers;
  if (workers == 0) workers = available_cpus;
  if (workers == 0) available_cpus = workers = std::min(os::usable_cpus(), kMaxWorkers);
  const auto run = [](void* /*context*/, int32_t count, Job job, void* argument) {
    lasting.pool.run(count, job, argument);
  };
  return {run, nullptr, workers};
}

void set_default_workers(int count) {
  if (count < 0 || count > kMaxWorkers) {
    refuse("the thread count is ", count, ", but it must be 1 to ", kMaxWorkers,
           ", or 0 for the default");
  }
  available_cpus = 0;
  chosen_workers = count;
}

void start_default_workers(int count) { lasting.pool.start(count); }

}  // namespace tilefold::impl

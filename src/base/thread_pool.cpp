#include "base/thread_pool.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cpu_quota.hpp"
#include "base/error.hpp"

namespace tilefold::impl {
namespace {

// Long enough to bridge the gap between two layers of a network.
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

// Threads that start while it lives take none of the signals that are sent to the process: the host
// may have blocked those in all its own threads, to wait for them in one.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP}) {
      sigdelset(&blocked, own);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t saved_{};
};

// A thread and its mailbox.
class alignas(kLineBytes) Worker {
 public:
  explicit Worker(int index) : index_(index), thread_([this] { serve(); }) {}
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
    pthread_setname_np(pthread_self(), "tilefold");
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

class Pool {
 public:
  // Stays busy from here on, so later calls run on their own threads. If a call is still running,
  // its threads are left alone.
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

  // Returns how many threads can help the caller with `count` jobs.
  int grow(int count) {
    try {
      while (std::ssize(workers_) < count - 1) {
        const SignalsBlocked blocked;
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

// Never destroyed, since other threads may still be calling when the program ends.
constinit union LastingPool {
  constexpr LastingPool() : pool() {}
  ~LastingPool() { pool.close(); }
  Pool pool;
} lasting;

std::atomic<int> chosen_workers = 0;
std::atomic<int> available_cpus = 0;  // 0 until it is asked for.

// A child has none of its parent's threads, and may get other CPUs.
[[gnu::constructor(101)]] void start_afresh_after_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    new (&lasting.pool) Pool;
    available_cpus = 0;
  });
}

}  // namespace

Executor default_executor() {
  int workers = chosen_workers;
  if (workers == 0) workers = available_cpus;
  if (workers == 0) available_cpus = workers = std::min(usable_cpus(), kMaxWorkers);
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

#include "base/thread_pool.hpp"

#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/architecture.hpp"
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
    relax();
  }
  return true;
}

// The one place where a call posts its job. All workers watch it, so that the caller need not write
// to each in turn.
struct alignas(kLineBytes) Board {
  // A notice is a number that grows with each job. Its remainder by kMaxWorkers is the index of the
  // last worker that is wanted.
  std::atomic<int64_t> notice = 0;
  std::atomic<int> callers_cpu = -1;
  Job job = nullptr;
  void* argument = nullptr;

  void post(int helpers, Job new_job, void* new_argument) {
    job = new_job;
    argument = new_argument;
    notice = round_up(notice + 1, kMaxWorkers) + helpers;
  }
};

// One of the pool's threads.
class Worker {
 public:
  Worker(const Board& board, int index)
      : board_(board), index_(index), thread_(os::start_thread(index, [this] { serve(); })) {}
  ~Worker() {
    is_dismissed_ = true;
    wake();
    thread_.join();
  }

  // Makes any thread that sleeps here look again at what it waits for.
  void wake() {
    if (sleepers_ == 0) return;
    { const std::lock_guard lock(mutex_); }  // A sleeper has now either seen it or begun to wait.
    changed_.notify_all();
  }

  // Returns when the posted job is done. If the thread has not yet woken, does the job itself.
  void finish() {
    if (run_posted_job()) return;
    wait_until([this] { return finished_ == taken_; });
  }

 private:
  template <class Condition>
  void wait_until(const Condition& condition) {
    if (spin_until(condition)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, condition);
    --sleepers_;
  }

  bool is_wanted(int64_t notice, int64_t taken) const {
    return notice > taken && notice % kMaxWorkers >= index_;
  }

  bool run_posted_job() {
    const int64_t notice = board_.notice;
    int64_t taken = taken_;
    if (!is_wanted(notice, taken) || !taken_.compare_exchange_strong(taken, notice)) return false;
    board_.job(board_.argument, index_);
    finished_ = notice;
    wake();
    return true;
  }

  // The system may start or wake a thread on its caller's CPU although another is idle, and leave
  // it there for many calls. Those then run at the speed of one thread.
  void keep_off_callers_cpu() const {
    const int cpu = os::current_cpu();
    if (cpu >= 0 && cpu == board_.callers_cpu) os::leave_cpu(index_ + 1);
  }

  void serve() {
    while (!is_dismissed_) {
      keep_off_callers_cpu();
      if (run_posted_job()) continue;
      wait_until([this] { return is_dismissed_ || is_wanted(board_.notice, taken_); });
    }
  }

  // The last notices whose jobs have begun and ended. They change with each job, unlike the rest.
  alignas(kLineBytes) std::atomic<int64_t> taken_ = 0;
  std::atomic<int64_t> finished_ = 0;

  alignas(kLineBytes) const Board& board_;
  int index_;
  std::atomic<bool> is_dismissed_ = false;
  std::atomic<int> sleepers_ = 0;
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
    if (helpers > 0) board_.post(helpers, job, argument);
    for (int i = 0; i < helpers; ++i) workers_[i]->wake();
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
    board_.callers_cpu.store(os::current_cpu(), std::memory_order_relaxed);
    try {
      while (std::ssize(workers_) < count - 1) {
        workers_.push_back(std::make_unique<Worker>(board_, static_cast<int>(workers_.size()) + 1));
        std::this_thread::yield();  // If it starts on this CPU, it must run in order to leave.
      }
      return count - 1;
    } catch (const std::exception&) {
      return static_cast<int>(workers_.size());  // Carry on with the threads that there are.
    }
  }

  Board board_;
  std::atomic<bool> busy_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
};

#if defined(_WIN32)
// The one pool is never closed. A DLL's destructors run under the loader's lock, which an ending
// thread needs too.
Pool& the_pool() {
  static Pool& pool = *new Pool;
  return pool;
}
#else
// The one pool. It is closed at exit but never destroyed, since other threads may still be calling.
constinit union LastingPool {
  constexpr LastingPool() : pool() {}
  ~LastingPool() { pool.close(); }
  Pool pool;
} lasting;

Pool& the_pool() { return lasting.pool; }
#endif

std::atomic<int> chosen_workers = 0;
std::atomic<int> available_cpus = 0;  // 0 until it is asked for.

// A child has none of its parent's threads, and may get other CPUs.
[[gnu::constructor(101)]] void start_afresh_after_forks() {
  const auto reset = [] {
    new (&the_pool()) Pool;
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
    the_pool().run(count, job, argument);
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

void start_default_workers(int count) { the_pool().start(count); }

}  // namespace tilefold::impl

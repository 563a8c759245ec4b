// Linux's side of os.hpp for the process and its threads.
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <ctime>
#include <tuple>
#include <utility>

#include "base/os.hpp"

namespace tilefold::impl::os {
namespace {

// While it lives, this thread blocks all signals but those that a thread's own work causes.
// A new thread inherits that.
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

}  // namespace

std::thread start_thread(std::function<void()> body) {
  const SignalsBlocked blocked;
  return std::thread([body = std::move(body)] {
    pthread_setname_np(pthread_self(), "tilefold");
    body();
  });
}

int current_cpu() { return sched_getcpu(); }

void leave_cpu(int wanted) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) < wanted) return;
  cpu_set_t others = allowed;
  CPU_CLR(current_cpu(), &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) {
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}

void on_fork(const ForkHandlers& handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::string_view environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool has_raised_privileges() { return getauxval(AT_SECURE) != 0; }

void write_log(std::string_view line) {
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace tilefold::impl::os

// Linux's side of os.hpp for the process and its threads.
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <utility>

#include "base/os.hpp"
#include "base/os/posix/signals_blocked.hpp"

namespace tilefold::impl::os {

std::thread start_thread(int /*index*/, std::function<void()> body) {
  const SignalsBlocked blocked;
  return std::thread([body = std::move(body)] {
    pthread_setname_np(pthread_self(), "tilefold");
    body();
  });
}

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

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

std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool has_raised_privileges() { return getauxval(AT_SECURE) != 0; }

}  // namespace tilefold::impl::os

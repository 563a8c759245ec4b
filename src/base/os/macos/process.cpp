// macOS's side of os.hpp for the process and its threads. It lets no thread choose its CPU.
#include <pthread.h>
#include <pthread/qos.h>
#include <unistd.h>

#include <ctime>
#include <utility>

#include "base/os.hpp"
#include "base/os/posix/signals_blocked.hpp"

namespace tilefold::impl::os {

// The quality of service decides which kind of core a thread gets.
std::thread start_thread(int /*index*/, std::function<void()> body) {
  const SignalsBlocked blocked;
  return std::thread([body = std::move(body), quality = qos_class_self()] {
    pthread_setname_np("tilefold");
    pthread_set_qos_class_self_np(quality, 0);
    body();
  });
}

bool is_main_thread() { return pthread_main_np() != 0; }

int current_cpu() { return -1; }

void leave_cpu(int /*wanted*/) {}

std::chrono::nanoseconds coarse_time() {
  return std::chrono::nanoseconds(clock_gettime_nsec_np(CLOCK_UPTIME_RAW));
}

bool has_raised_privileges() { return issetugid() != 0; }

}  // namespace tilefold::impl::os

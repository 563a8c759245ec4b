// The part of os.hpp that is the same on Linux and macOS.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <tuple>

#include "base/os.hpp"

namespace tilefold::impl::os {

int64_t page_bytes() { return getpagesize(); }

int64_t process_id() { return getpid(); }

void on_fork(const ForkHandlers& handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

std::string environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

void write_log(std::string_view line) {
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace tilefold::impl::os

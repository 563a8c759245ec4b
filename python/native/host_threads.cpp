#include "host_threads.hpp"

#if !defined(_WIN32)
#include <dlfcn.h>
#endif

namespace tilefold::python {
namespace {

struct OpenMp {
  // GCC's entry point, which LLVM's and Intel's runtimes have too.
  void (*parallel)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
  int (*thread_index)();
  int (*team_size)();
};

OpenMp openmp{};  // Set on import, before any call that uses it.

// Looks a function up as the library itself would. On Linux, a preloaded runtime wins. On macOS,
// another package's copy must not. On Windows, no runtime has GCC's entry point.
void* look_up([[maybe_unused]] const char* library, [[maybe_unused]] const char* name) {
#if defined(__linux__)
  if (void* const global = dlsym(RTLD_DEFAULT, name)) return global;
#endif
#if !defined(_WIN32)
  if (void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD)) return dlsym(handle, name);
#endif
  return nullptr;
}

template <class Function>
bool find_symbol(const char* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(look_up(library, name));
  return function != nullptr;
}

}  // namespace

void HostThreads::attach(const char* library) {
  OpenMp found{};
  if (find_symbol(library, "GOMP_parallel", found.parallel) &&
      find_symbol(library, "omp_get_thread_num", found.thread_index) &&
      find_symbol(library, "omp_get_num_threads", found.team_size)) {
    openmp = found;
  }
}

Call HostThreads::call() {
  const bool serves = threads_ == 1 || (threads_ > 1 && openmp.parallel != nullptr);
  return {.executor = serves ? this : nullptr};
}

void HostThreads::run(int count, tilefold_job job, void* argument) noexcept {
  if (threads_ == 1) return job(argument, 0);
  auto share = [&] {
    // Inside another parallel region the team may be smaller than was asked.
    for (int i = openmp.thread_index(); i < count; i += openmp.team_size()) job(argument, i);
  };
  // The team has all the threads even for fewer jobs, because libgomp ends any that it leaves out.
  openmp.parallel([](void* body) { (*static_cast<decltype(share)*>(body))(); }, &share, threads_,
                  0);
}

}  // namespace tilefold::python

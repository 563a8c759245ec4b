#include "host_threads.hpp"

#include <dlfcn.h>

namespace tilefold::python {
namespace {

struct OpenMp {
  // GCC's entry point, which LLVM's and Intel's runtimes have too.
  void (*parallel)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
  int (*thread_index)();
  int (*team_size)();
};

OpenMp openmp{};  // Set on import, before any call that uses it.

// Looks a function up in the dynamic linker's order, by which a preloaded runtime wins.
template <class Function>
bool find_symbol(void* library, const char* name, Function*& function) {
  void* const global = dlsym(RTLD_DEFAULT, name);
  function = reinterpret_cast<Function*>(global != nullptr ? global : dlsym(library, name));
  return function != nullptr;
}

}  // namespace

void HostThreads::attach(const char* library) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  OpenMp found{};
  if (find_symbol(handle, "GOMP_parallel", found.parallel) &&
      find_symbol(handle, "omp_get_thread_num", found.thread_index) &&
      find_symbol(handle, "omp_get_num_threads", found.team_size)) {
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

#include "signals.hpp"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cfenv>
#include <exception>
#include <optional>

#include "base/interruption.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::python {
namespace {

// A handler's exception waits here while the library stops the call.
thread_local std::optional<nanobind::python_error> raised;

// Runs the handlers in the default floating-point mode, and returns whether none of them raised.
bool run_handlers() {
  std::fenv_t kernels_mode;
  std::fegetenv(&kernels_mode);
  std::fesetenv(FE_DFL_ENV);
  const bool returned = PyErr_CheckSignals() == 0;
  std::fesetenv(&kernels_mode);
  return returned;
}

bool handler_raises() noexcept {
  const pid_t process = getpid();
  if (syscall(SYS_gettid) != process) return false;  // Only the main thread runs handlers.
  const nanobind::gil_scoped_acquire locked;
  if (run_handlers()) {
    if (getpid() == process) return false;
    PyErr_SetString(PyExc_RuntimeError,
                    "a signal handler forked during this call, whose threads the child lacks");
  }
  raised.emplace();
  return true;
}

void translate_interruption(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error&) {
    if (!raised) throw;
    raised->restore();
    raised.reset();
  }
}

}  // namespace

void handle_signals_during_calls() {
  impl::set_interruption_check(handler_raises, kSignalInterval);
  nanobind::register_exception_translator(translate_interruption);
}

}  // namespace tilefold::python

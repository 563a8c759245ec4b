#include "signals.hpp"

#include <nanobind/nanobind.h>

#include <cfenv>
#include <exception>
#include <memory>
#include <utility>

#include "base/interruption.hpp"
#include "base/os.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::python {
namespace {

// A handler's exception waits here while the library stops the call. It has no destructor, since
// MinGW may run a thread's after freeing its variables.
thread_local nanobind::python_error* raised = nullptr;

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
  const int64_t process = impl::os::process_id();
  if (!impl::os::is_main_thread()) return false;  // Only the main thread runs handlers.
  const nanobind::gil_scoped_acquire locked;
  if (run_handlers()) {
    if (impl::os::process_id() == process) return false;
    PyErr_SetString(PyExc_RuntimeError,
                    "a signal handler forked during this call, whose threads the child lacks");
  }
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new,bugprone-throw-keyword-missing)
  raised = new nanobind::python_error;
  return true;
}

void translate_interruption(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error&) {
    if (raised == nullptr) throw;
    std::unique_ptr<nanobind::python_error>(std::exchange(raised, nullptr))->restore();
  }
}

}  // namespace

void handle_signals_during_calls() {
  impl::set_interruption_check(handler_raises, kSignalInterval);
  nanobind::register_exception_translator(translate_interruption);
}

}  // namespace tilefold::python

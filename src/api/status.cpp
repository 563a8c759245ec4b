#include "api/status.hpp"

#include <array>
#include <cstdio>
#include <exception>

#include "base/error.hpp"

namespace tilefold::impl::api {
namespace {

// The message has a fixed size, so that a lack of memory can be reported too.
thread_local std::array<char, 512> last_error;

}  // namespace

tilefold_status report_failure(const char* subject) noexcept {
  const auto fail = [subject](tilefold_status status, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", subject, message);
    return status;
  };
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return fail(TILEFOLD_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return fail(TILEFOLD_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(TILEFOLD_INTERNAL_ERROR, error.what());
  } catch (...) {
    return fail(TILEFOLD_INTERNAL_ERROR, "an unknown exception");
  }
}

}  // namespace tilefold::impl::api

const char* tilefold_last_error() { return tilefold::impl::api::last_error.data(); }

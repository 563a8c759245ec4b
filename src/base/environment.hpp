// The environment variables that turn on the log and the names of kernels for profilers.
#pragma once

#include <string>

#include "base/fork_safe_locks.hpp"
#include "base/os.hpp"

namespace tilefold::impl {

struct Environment {
  bool verbose;
  bool perf_map;
};

// They are read once. A privileged process ignores them, since they make it write.
inline const Environment& environment() {
  return made_once([] {
    const auto is_set = [](const char* name) {
      const std::string value = os::environment_variable(name);
      return !value.empty() && value != "0" && !os::has_raised_privileges();
    };
    return Environment{is_set("TILEFOLD_VERBOSE"), is_set("TILEFOLD_PERF_MAP")};
  });
}

}  // namespace tilefold::impl

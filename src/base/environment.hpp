// What the environment asks the library to tell of itself.
#pragma once

#include <cstdlib>
#include <string_view>

#include "base/fork_safe_locks.hpp"

namespace tilefold::impl {

struct Environment {
  bool verbose;
  bool perf_map;
};

// Read once.
inline const Environment& environment() {
  return made_once([] {
    const auto is_set = [](const char* name) {
      const char* const value = secure_getenv(name);
      return value != nullptr && *value != '\0' && std::string_view(value) != "0";
    };
    return Environment{is_set("TILEFOLD_VERBOSE"), is_set("TILEFOLD_PERF_MAP")};
  });
}

}  // namespace tilefold::impl

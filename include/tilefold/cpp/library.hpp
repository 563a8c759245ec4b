// Errors, threads, the cache and the version. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "tilefold/tilefold.h"

namespace tilefold {

/// The exception for every failure in the library, including a lack of memory.
class Error : public std::runtime_error {
 public:
  Error(tilefold_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  tilefold_status status() const noexcept { return status_; }

 private:
  tilefold_status status_;
};

namespace detail {

inline void check(tilefold_status status) {
  if (status != TILEFOLD_OK) throw Error(status, tilefold_last_error());
}

}  // namespace detail

inline std::string_view version() { return tilefold_version(); }
inline std::string_view isa() {
  const char* name = "";
  detail::check(tilefold_get_isa(&name));
  return name;
}
inline size_t set_cache_limit(size_t bytes) { return tilefold_set_cache_limit(bytes); }
inline void set_num_threads(int count) { detail::check(tilefold_set_num_threads(count)); }
inline int get_num_threads() { return tilefold_get_num_threads(); }

}  // namespace tilefold

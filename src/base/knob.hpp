#pragma once
#include <cstdint>
#include <cstdlib>
namespace tilefold::impl {
inline int64_t knob(const char* name, int64_t value) {
  const char* s = std::getenv(name);
  return s ? std::atoll(s) : value;
}
}  // namespace tilefold::impl

// The table of the operations that the command knows.
#pragma once

#include <array>
#include <string_view>

#include "cli/ops/core/driver.hpp"

namespace tilefold::cli {

extern const Driver kConv;
extern const Driver kDeconv;
extern const Driver kLrn;
extern const Driver kPool;
extern const Driver kReorder;
extern const Driver kSoftmax;

/// The library has no inner product, but some of benchdnn's suites for convolution include them.
inline constexpr Driver kInnerProduct{.name = "ip", .keys = "mb ic id ih iw oc"};

inline constexpr std::array kDrivers = {&kConv,    &kDeconv,  &kLrn,         &kPool,
                                        &kReorder, &kSoftmax, &kInnerProduct};

/// The driver of that name, or null.
inline const Driver* find_driver(std::string_view name) {
  for (const Driver* driver : kDrivers) {
    if (driver->name == name) return driver;
  }
  return nullptr;
}

}  // namespace tilefold::cli

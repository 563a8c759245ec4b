// `tilefold check`: runs problems, and compares their results with the reference.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "cli/arguments.hpp"
#include "cli/console.hpp"
#include "cli/ops/core/data.hpp"

namespace tilefold::cli {

/// Runs between the library and the verdict, so that tests can plant a fault.
using Tamper = std::function<void(const Data& data, std::span<std::byte> scratch)>;

/// Returns the exit status.
int check(const Request& request, Console& console, const Tamper& tamper = {});

}  // namespace tilefold::cli

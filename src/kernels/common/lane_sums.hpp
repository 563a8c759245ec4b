// Adds up the lanes of vectors.
#pragma once

#include <span>

#include "jit/builder.hpp"

namespace tilefold::impl {

// Lane i of the result is the sum of all lanes of sums[i], for up to four of them.
jit::Vec add_lanes(jit::Builder& k, std::span<const jit::Vec> sums);

}  // namespace tilefold::impl

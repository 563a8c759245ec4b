// Applies a long formula to several vectors with their instructions interleaved. A core looks too
// few instructions ahead to overlap whole formulas that follow one another.
#pragma once

#include <functional>
#include <span>

#include "jit/builder.hpp"

namespace tilefold::impl::jit {

// Replaces each value by formula(value), for as many at once as `spare_registers` allow. Those are
// beside the values' own. The formula must use no value but its argument.
void apply_overlapped(Builder& k, std::span<Vec> values, int spare_registers,
                      const std::function<Vec(Vec)>& formula);

}  // namespace tilefold::impl::jit

// Lists the schemes of a depthwise layer that has kernels of its own, with their estimates.
#pragma once

#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

// There are none if the layer needs the direct plan: for a prologue, for integers, for a large or
// 3-D window, or for tensors that must pass through scratch.
std::vector<Scheme> depthwise_schemes(const Problem& whole, const Cpu& cpu, int workers);

}  // namespace tilefold::impl::conv

// The plans that unroll small windows over register tiles. They give PoolPlan's bits, and leave to
// it any problem that they do not suit, for which they give no plan.
#pragma once

#include "base/cpu.hpp"
#include "ops/core/plan.hpp"
#include "ops/pool/problem.hpp"

namespace tilefold::impl::pool {

// It pools channels-first tensors as they are, with pixels in the lanes.
std::unique_ptr<Plan> make_planar_plan(const Problem& problem, const Cpu& cpu, int workers);

// It gives a maximum's gradient for channels-last tensors.
std::unique_ptr<Plan> make_max_gradient_plan(const Problem& problem, const Cpu& cpu, int workers);

}  // namespace tilefold::impl::pool

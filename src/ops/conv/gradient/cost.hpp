// The cost model of the weight gradient.
#pragma once

#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {

// For a direct plan, the problem has long rows. The scratch is a worker's own.
Cost estimate(const GradientProblem& problem, const Panels& panels, const GradientScheme& scheme,
              const Cpu& cpu);

}  // namespace tilefold::impl::conv

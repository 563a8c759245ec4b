// Estimates the cycles and the scratch of a weight gradient's scheme.
#pragma once

#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {

// For a direct plan, the problem has long rows. The scratch is a worker's own.
Cost estimate(const GradientProblem& problem, const Panels& panels, const GradientScheme& scheme,
              const Cpu& cpu);

// Gives the cycles of the GEMMs of one tap or position, for all channels, `inputs` at a time.
double outer_products(const Panels& panels, int64_t all_inputs, int64_t inputs, double depth,
                      const Cpu& cpu);

}  // namespace tilefold::impl::conv

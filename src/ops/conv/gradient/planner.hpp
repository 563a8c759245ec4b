// Plans a weight gradient, as a pure function of the problem and a description of the CPU.
#pragma once

#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/planning/menu.hpp"

namespace tilefold::impl::conv {

// Gives every legal scheme that the planner considers, with its cost. Of the menu's tiles it heeds
// only whether there are any, since here their accuracy depends on the number of pixels.
std::vector<GradientScheme> candidate_gradient_schemes(const GradientProblem& problem,
                                                       const Menu& menu, const Cpu& cpu,
                                                       int workers);

// The order is chosen as for one worker, so that the thread count does not change the results'
// bits.
GradientScheme choose_gradient_scheme(const GradientProblem& problem, const Menu& menu,
                                      const Cpu& cpu, int workers);

// Gives the scratch that suffices at any batch size, unless the smallest tasks need more.
int64_t gradient_scratch_allowance(const GradientProblem& problem, const Menu& menu, const Cpu& cpu,
                                   int workers);

}  // namespace tilefold::impl::conv

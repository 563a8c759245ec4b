// Chooses a convolution's scheme, as a pure function of the problem and a description of the CPU.
#pragma once

#include <vector>

#include "ops/conv/planning/menu.hpp"

namespace tilefold::impl::conv {

// Gives every legal scheme that the planner considers, with its cost.
std::vector<Scheme> candidate_schemes(const Problem& problem, const Menu& menu, const Cpu& cpu,
                                      int workers);

// The arithmetic is chosen as for one worker and channels-last tensors, so that neither the thread
// count nor a layout changes the results' bits. Those then choose the blocks and the schedule.
Scheme choose_scheme(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers);

// Gives the scratch that suffices at any batch size, unless the smallest blocks need more.
int64_t scratch_allowance(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers);

}  // namespace tilefold::impl::conv

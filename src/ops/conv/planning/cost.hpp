// Estimates the cycles that a scheme takes, from its arithmetic, its partial tiles and the bytes
// that it moves. Weights are taken to start in memory, as they do in a network.
#pragma once

#include "ops/conv/planning/cost_terms.hpp"
#include "ops/conv/planning/scheme.hpp"

namespace tilefold::impl::conv {

Cost estimate(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
              const Cpu& cpu, int workers);
Cost estimate(const Problem& problem, const Panels& panels, const WinogradScheme& scheme,
              const Cpu& cpu, int workers);

}  // namespace tilefold::impl::conv

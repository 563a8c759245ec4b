// Joins neighbouring convolutions into pipelines, wherever that is faster. It changes no bit, so it
// may look at the layouts and the workers.
#pragma once

#include "network/pipeline/cost.hpp"
#include "network/planning/lowering.hpp"

namespace tilefold::impl::network {

// Each pipeline becomes one step with one action.
Lowered join_pipelines(Lowered lowered, const Graph& graph, const Pipelining& pipelining,
                       int workers);

}  // namespace tilefold::impl::network

// Overrules the cost model, so that small tensors reach every kind of pipeline.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold::graphs {

// The network then makes a pipeline wherever it can, with blocks that are drawn anew for each plan.
Network& draw_pipelines(Network& network, uint64_t seed);

Network& without_pipelines(Network& network);

inline bool is_pipeline(const Step& step) { return step.plan.starts_with("depth first"); }

}  // namespace tilefold::graphs

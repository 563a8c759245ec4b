#pragma once

#include "api/inspect.hpp"
#include "ops/conv/layer.hpp"

namespace tilefold::impl::conv {

inspect::Candidate describe(const Plan& plan, const Problem& problem, const Cpu& cpu);
inspect::Explanation explain(const Layer& layer, const Call& call);

}  // namespace tilefold::impl::conv

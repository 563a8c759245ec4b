#pragma once

#include "api/inspect.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/training.hpp"

namespace tilefold::impl::conv {

inspect::Candidate describe(const Plan& plan, const Problem& problem, const Cpu& cpu);
inspect::Candidate describe(const GradientPlan& plan, const Problem& problem, const Cpu& cpu);
inspect::Explanation explain(const Layer& layer, const Call& call);
inspect::Explanation explain(const TrainingLayer& layer, const TrainingCall& call);

}  // namespace tilefold::impl::conv

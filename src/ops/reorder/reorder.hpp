// Copies between layouts and types: validate, plan, run. Many threads may use it at once.
#pragma once

#include <array>
#include <vector>

#include "base/quantization.hpp"
#include "ops/core/plan_cache.hpp"
#include "ops/reorder/part.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::reorder {

struct Call {
  Tensor input;
  Tensor output;
  int axis = 1;  // Of scales and zero points that are not common.
  Quantizations quantization{};
  Resources resources{};
};

class Reorderer {
 public:
  explicit Reorderer(const Target& target) : target_(target) {}

  void run(const Call& call) const;

 private:
  struct Plan {
    Workspace workspace;
    Slot<float> table{};
    std::vector<Part> parts{};
    int64_t tasks = 0;
  };

  Plan make_plan(const Call& call) const;

  Target target_;
  PlanCache<Plan> plans_;
};

}  // namespace tilefold::impl::reorder

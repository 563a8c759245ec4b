#include "ops/core/plan.hpp"

namespace tilefold::impl {
namespace {

class IdlePlan final : public Plan {
 public:
  explicit IdlePlan(int64_t allowance) : Plan(1) { scratch_demand_ = allowance; }

  Explanation explain() const override { return {{"nothing"}, "The tensors are empty."}; }

 private:
  void compute(const Run& /*run*/) const override {}
};

}  // namespace

std::unique_ptr<Plan> with_scratch_demand(std::unique_ptr<Plan> plan, int64_t allowance) {
  plan->scratch_demand_ = std::max(plan->scratch_.bytes(), allowance);
  return plan;
}

std::unique_ptr<Plan> make_idle_plan(int64_t allowance) {
  return std::make_unique<IdlePlan>(allowance);
}

}  // namespace tilefold::impl

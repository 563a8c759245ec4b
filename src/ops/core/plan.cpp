#include "ops/core/plan.hpp"

namespace tilefold::impl {
namespace {

class IdlePlan final : public Plan {
 public:
  explicit IdlePlan(int64_t allowance) : Plan(1), allowance_(allowance) {}

  Explanation explain() const override { return {{"nothing"}, "The tensors are empty."}; }
  int64_t scratch_bytes() const override { return allowance_; }

 private:
  void compute(const Run& /*run*/) const override {}

  int64_t allowance_;
};

}  // namespace

std::unique_ptr<Plan> make_idle_plan(int64_t allowance) {
  return std::make_unique<IdlePlan>(allowance);
}

}  // namespace tilefold::impl

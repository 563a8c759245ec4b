// Reorder copies a tensor to another layout or type, and may rescale it on the way. Where a call
// has several scales or zero points, they go along the call's axis.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::reorder {

class Reorderer : public Operation {
 public:
  explicit Reorderer(const Cpu& cpu) : Operation(cpu) {}

  std::string command_line(const Call& call) const override;

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;

  // Its kernels pad blocked channels as they go, so the plan is all that must run.
  void execute(const Plan& plan, const Call& call) const override { plan.run(call, {}); }
};

}  // namespace tilefold::impl::reorder

// Multiplies two batches of matrices, both of which come with the call.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::matmul {

// The call's input is (..., M, K), its weights are (..., K, N) and its output is (..., M, N). All
// have the same leading axes, so a tensor that is broadcast comes with strides of 0.
class Matmul : public Operation {
 public:
  // All operands come with the call, in the output's shape. There are no sums.
  Matmul(std::span<const PostOpSetting> post_ops, const Cpu& cpu);

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;
  void execute(const Plan& plan, const Call& call) const override;
};

}  // namespace tilefold::impl::matmul

// A map takes each element through a chain of post-ops.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::map {

// The call's input, operands and output all have one shape, of any rank, so a tensor that is
// broadcast comes with strides of 0. The output may be the very same view as any of the others.
class Map : public Operation {
 public:
  // All operands come with the call. There are no sums.
  Map(std::span<const PostOpSetting> post_ops, const Cpu& cpu);

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;
  bool works_in_place() const override { return true; }
};

}  // namespace tilefold::impl::map

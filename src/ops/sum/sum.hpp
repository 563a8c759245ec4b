// Sums and means over any axes.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::sum {

// The call's output has its input's rank, and an extent of 1 on the axes that are summed. The sum
// of no values is 0, and their mean is NaN.
class Sum : public Operation {
 public:
  Sum(bool is_mean, const Cpu& cpu);

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;

  bool is_mean_;
};

}  // namespace tilefold::impl::sum

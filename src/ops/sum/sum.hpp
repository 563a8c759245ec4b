// Sums and means over any axes.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::sum {

// The call's output has its input's rank, and an extent of 1 on the axes that are summed. The sum
// of no values is 0, and their mean is NaN.
class Sum : public Operation {
 public:
  Sum(bool is_mean, const Cpu& cpu);
};

}  // namespace tilefold::impl::sum

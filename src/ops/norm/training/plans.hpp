// The plans of a group norm's two passes. Each fills a table of coefficients, and then maps by it.
#pragma once

#include "ops/norm/coefficients.hpp"

namespace tilefold::impl::norm {

// The call's operands. The forward pass has only the first. A gradient of rank 0 is not wanted.
enum : int { kStatistics, kGradScale, kGradShift };

inline void write_parameter(const Tensor& gradient, int64_t channel, double value) {
  if (gradient.shape.rank == 0) return;
  write_value(moved(gradient.data, channel * gradient.strides[0] * size_of(gradient.type)),
              gradient.type, static_cast<float>(value));
}

// The call's weights and bias are the scale and the shift. No tensor is empty.
std::unique_ptr<Plan> make_forward_plan(const Call& call, const Coefficients& coefficients,
                                        const Cpu& cpu);
std::unique_ptr<Plan> make_backward_plan(const Call& call, int64_t groups, const Cpu& cpu);

}  // namespace tilefold::impl::norm

// Layer and RMS norm, over some neighbouring axes.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::norm {

// The call's output may be the very same view as its input. Its weights and its bias, if it has
// them, are the scale and the shift: dense f32 with the shape of the axes.
class LayerNorm : public Operation {
 public:
  // An RMS norm does not subtract the mean.
  LayerNorm(Range axes, bool subtracts_mean, float epsilon, const Cpu& cpu);

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  bool works_in_place() const override { return true; }

  Range axes_;
  bool subtracts_mean_;
  float epsilon_;
};

}  // namespace tilefold::impl::norm

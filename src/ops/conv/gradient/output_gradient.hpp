// Shows a direct kernel one panel of the outputs' gradient, for a block. That
// takes one copy into scratch, which is skipped where the tensor is usable as it is.
#pragma once

#include "base/scratch_lease.hpp"
#include "kernels/common/copy.hpp"
#include "ops/core/by_size.hpp"

#include "ops/conv/gradient/scheme.hpp"

namespace tilefold::impl::conv {

class OutputGradient {
 public:
  OutputGradient(const Problem& problem, const Panels& panels, const GradientPlan& plan,
                 const Target& target, ScratchLayout& layout);

  static bool is_usable(const Problem& problem, const Panels& panels, const GradientPlan& plan);

  const Strides& strides() const { return strides_; }

  // Gives the place of the box's first pixel.
  void* stage(void* gradient, const Box& box, const Panel& panel, std::byte* scratch) const;

 private:
  Strides caller_;
  bool in_place_;
  Strides strides_;
  Slot<float> staged_;
  BySize<Copier> copy_;
};

}  // namespace tilefold::impl::conv

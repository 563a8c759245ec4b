// Shows a direct kernel one panel of the outputs' gradient, for a block. That
// takes one copy into scratch, which is skipped where the tensor is usable as it is.
#pragma once

#include "ops/conv/gradient/scheme.hpp"
#include "ops/core/scratch.hpp"
#include "ops/core/staging.hpp"

namespace tilefold::impl::conv {

class OutputGradient {
 public:
  OutputGradient(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
                 const Target& target, ScratchLayout& layout);

  static bool is_usable(const Problem& problem, const Panels& panels, const GradientScheme& scheme);

  const Strides& strides() const { return strides_; }

  // Gives the place of the box's first pixel.
  void* stage(void* gradient, const Box& box, const Panel& panel, std::byte* scratch) const;

 private:
  Strides caller_;
  bool in_place_;
  Strides strides_;
  Slot<float> staged_;
  Staging staging_;
};

}  // namespace tilefold::impl::conv

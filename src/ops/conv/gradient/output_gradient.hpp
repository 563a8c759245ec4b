// Shows a direct kernel one panel of the outputs' gradient, for a block, in whole vectors. That
// takes one copy into scratch, which is skipped where the tensor is usable as it is.
#pragma once

#include "base/scratch.hpp"
#include "kernels/copy.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/gradient/plan.hpp"

namespace tilefold::impl::conv {

class OutputGradient {
 public:
  OutputGradient(const Problem& problem, const Panels& panels, const GradientPlan& plan,
                 const Target& target, ScratchLayout& layout);

  static bool is_usable(const Problem& problem, const Panels& panels, const GradientPlan& plan);

  const Strides& strides() const { return strides_; }

  // Gives the place of the box's first pixel.
  float* stage(float* gradient, const Box& box, const Panel& panel, std::byte* scratch) const;

  // The stretch of the tensor that holds a box, if it holds little else.
  std::span<const std::byte> stretch(const float* gradient, const Box& box) const {
    return dense_input(as_input_, gradient, box);
  }

 private:
  Problem as_input_;
  bool in_place_;
  Strides strides_;
  Slot<float> staged_;
  BySize<Copier> copy_;
};

}  // namespace tilefold::impl::conv

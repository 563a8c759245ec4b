// Shows a direct kernel the input of a block with contiguous channels and its padding written out.
// That takes one copy into scratch, which is skipped where the input is usable as it is.
#pragma once

#include <optional>

#include "base/scratch.hpp"
#include "kernels/copy.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/panels.hpp"
#include "ops/conv/plan.hpp"

namespace tilefold::impl::conv {

// Where kernels find the input, as arithmetic alone, for the planner as well as the stage.
struct InputLayout {
  InputLayout(const Problem& problem, const Panels& panels, const DirectPlan& plan);

  // The distance in floats to the input of the next output, and of the next tap, along an axis.
  int64_t output_stride(int axis) const { return strides.pixel[axis] * output_steps[axis]; }
  int64_t tap_stride(int axis) const { return strides.pixel[axis] * tap_steps[axis]; }
  int64_t staged_floats() const { return capped_product(volume(extents), strides.pixel[kWidth]); }

  bool in_place;

  // An axis is staged as the span that the block covers. Where a stride or a dilation would leave
  // most of that unread, it is unfolded: staged as one stretch of outputs for each tap.
  std::array<bool, kAxes> unfolded{};
  Point extents{};
  Point output_steps{};
  Point tap_steps{};
  Strides strides;
};

class InputStage {
 public:
  InputStage(const Problem& problem, const Panels& panels, const DirectPlan& plan,
             const Target& target, ScratchLayout& layout);

  const InputLayout& layout() const { return layout_; }

  void fill(const float* input, const Box& box, Range channels, std::byte* scratch) const;

  // Where the box's first output finds its first tap.
  const float* origin(const float* input, const Box& box, Range channels, std::byte* scratch) const;

 private:
  std::optional<int64_t> source_of(int axis, Range outputs, int64_t staged) const;
  void fill_stretch(const float* row, int64_t first, int64_t count, int64_t channels,
                    float* to) const;

  std::array<Axis, kAxes> axes_;
  Strides caller_;
  InputLayout layout_;
  int64_t column_step_;  // Between the input columns of one stretch.
  Slot<float> staged_;
  BySize<Copier> copy_;
};

}  // namespace tilefold::impl::conv

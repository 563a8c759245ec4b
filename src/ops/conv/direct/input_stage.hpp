// Shows a direct kernel the input of a block with contiguous channels, in the words that it
// multiplies, and with its padding written out. That takes one copy into scratch, which also
// applies the prologue. It is skipped where the input is usable as it is.
#pragma once

#include "kernels/reduce/tap_row.hpp"
#include "ops/conv/input_copy.hpp"
#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/weights/panels.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

// Whether blocks this wide can leave padding out, with few kernels and little code in each.
bool can_skip_columns(const Problem& problem, const Panels& panels, int64_t block_columns,
                      const Cpu& cpu);

// Where kernels find the input, as arithmetic alone, for the planner as well as the stage.
struct InputLayout {
  InputLayout(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
              int64_t channels);

  // Gives the distance to the input of the next output along an axis.
  int64_t output_stride(int axis) const { return strides.pixel[axis] * output_steps[axis]; }

  Strides output_strides() const { return strides.of_every(output_steps); }

  // These give the distance from the first tap's input to this tap's, in pixels and in elements.
  int64_t tap_steps(int axis, int64_t tap) const {
    return unfolded[axis] && !in_place ? tap * block[axis]
                                       : axes[axis].source(0, tap) - axes[axis].source(0, 0);
  }
  int64_t tap_offset(int axis, int64_t tap) const {
    return strides.pixel[axis] * tap_steps(axis, tap);
  }

  // Gives the row of `count` taps of one phase, from `first` on, for a block with these columns.
  TapRow tap_row(Range columns, int64_t first, int64_t count) const;

  // Gives how many taps of a row follow each other in memory, for a GEMM that takes `words` of
  // each.
  int64_t joined_taps(int64_t words) const {
    const bool follow =
        words == group_words && axes[kWidth].phases == 1 && tap_offset(kWidth, 1) == words;
    return follow ? axes[kWidth].taps : 1;
  }

  int64_t pixels_read() const {
    Point counts;
    for (int i = 0; i < kAxes; ++i) counts[i] = std::min(extents[i], axes[i].input);
    return volume(counts);
  }
  int64_t staged_words() const { return capped_product(volume(extents), strides.pixel[kWidth]); }

  std::array<Axis, kAxes> axes;
  Point block;
  int64_t group_words;
  bool in_place;
  bool skips_columns;

  // An axis is staged as the span that the block covers. Where a stride or a dilation would leave
  // most of that unread, it is unfolded: staged as one strip of outputs for each tap.
  std::array<bool, kAxes> unfolded{};
  Point extents{};
  Point output_steps{};

  // They count words, which have the type f32 here, unless the kernel converts the input.
  Strides strides;
};

class InputStage {
 public:
  // It takes `channels` at a time, or what is left of a run of panels' inputs.
  InputStage(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
             int64_t channels, const Target& target, ScratchLayout& layout);

  const InputLayout& layout() const { return layout_; }

  // Stages the input of a box. Padding is not written on the axes where it is `unread`.
  void fill(const Pointers& pointers, const Box& box, Range channels, std::byte* scratch,
            const std::array<bool, kAxes>& unread = {}) const;

  // Gives the place where the box's first output finds its first tap.
  const void* origin(const void* input, const Box& box, Range channels, std::byte* scratch) const;

 private:
  // Some inputs along one axis, which are staged side by side. Those not `inside` are padding.
  struct Strip {
    int64_t first;
    int64_t count;
    Range inside;
    int64_t offset;  // Its place among the staged words.
  };

  int64_t strips(int axis) const { return layout_.unfolded[axis] ? layout_.axes[axis].taps : 1; }
  Strip strip(int axis, Range outputs, int64_t index) const;
  void fill_patch(const Pointers& pointers, const Point& sheet, const Strip& rows,
                  const Strip& columns, Range channels, bool pads_rows, Word* to) const;
  void pad(const Pointers& pointers, Range channels, Word* to, int64_t pixels) const;

  Strides caller_;
  InputLayout layout_;
  Point steps_{};  // The distance between the inputs of one strip.
  bool has_gaps_;  // A bf16 word with no input in it must still be finite.
  Slot<Word> staged_;
  InputCopy copy_;
};

}  // namespace tilefold::impl::conv

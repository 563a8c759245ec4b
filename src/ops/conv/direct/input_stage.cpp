#include "ops/conv/direct/input_stage.hpp"

#include <algorithm>

namespace tilefold::impl::conv {
namespace {

// The window kernel leaves padding out by itself, at the price of code for each tile that meets it.
bool window_skips_padding(const Axis& width, const DirectPlan& plan) {
  constexpr int64_t kMostPadding = 16;
  return plan.block[kWidth] == width.output && width.taps <= kMostUnrolledTaps &&
         width.span(width.output) - width.input <= 2 * kMostPadding &&
         std::abs(width.source(0, 0)) <= kMostPadding;
}

// Padding on the outer axes is left out of the tap table, unless the rows of a tile differ in it.
bool is_usable(const Problem& problem, const Panels& panels, const DirectPlan& plan) {
  for (int axis = 0; axis < kAxes; ++axis) {
    if (!problem.axes[axis].is_padded()) continue;
    const bool skipped = axis == kWidth ? panels.reduction == Reduction::window &&
                                              window_skips_padding(problem.axes[axis], plan)
                                        : plan.tile()[axis] == 1;
    if (!skipped || !problem.finite_weights) return false;
  }
  return problem.input.channel == 1;
}

}  // namespace

InputLayout::InputLayout(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                         int64_t channels)
    : axes(problem.axes), block(plan.block), in_place(is_usable(problem, panels, plan)) {
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = problem.axes[i];
    const int64_t span = axis.span(plan.block[i]);
    const int64_t by_tap = capped_product(axis.taps, plan.block[i]);
    // A span of the width is copied faster than it could be picked from.
    unfolded[i] = span > by_tap * (i == kWidth && problem.input.channel != 1 ? 4 : 1);
    extents[i] = unfolded[i] ? by_tap : span;
    output_steps[i] = unfolded[i] && !in_place ? 1 : axis.stride;
  }

  const int64_t pixel_floats = panels.reduction == Reduction::window && channels > panels.lanes
                                   ? round_up(channels, panels.lanes)
                                   : unaliased_stride(channels);
  strides = in_place ? problem.input : Strides::dense(extents, pixel_floats);
}

InputStage::InputStage(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                       int64_t channels, const Target& target, ScratchLayout& layout)
    : caller_(problem.input),
      layout_(problem, panels, plan, channels),
      column_step_(layout_.unfolded[kWidth] ? layout_.axes[kWidth].stride : 1) {
  if (layout_.in_place) return;
  staged_ = layout.add<float>(layout_.staged_floats());
  const RunStrides from{caller_.pixel[kWidth] * column_step_, caller_.channel};
  const int64_t columns = std::min(layout_.extents[kWidth], layout_.axes[kWidth].input);
  const int64_t all =
      panels.reduction == Reduction::window ? problem.input_channels() : problem.group_inputs;
  copy_ = BySize<Copier>(all, channels, [&](int64_t count) {
    return Copier(target, count, from, {layout_.strides.pixel[kWidth]}, columns);
  });
}

const float* InputStage::origin(const float* input, const Box& box, Range channels,
                                std::byte* scratch) const {
  if (!layout_.in_place) return staged_.in(scratch);
  Point first;
  for (int i = 0; i < kAxes; ++i) first[i] = layout_.axes[i].source(box[i].begin, 0);
  return input + caller_.offset(first, channels.begin);
}

// The input that belongs at a staged position, if it is no padding.
std::optional<int64_t> InputStage::source_of(int axis, Range outputs, int64_t staged) const {
  const int64_t stretch = layout_.block[axis];
  const int64_t source =
      layout_.unfolded[axis]
          ? layout_.axes[axis].source(outputs.begin + staged % stretch, staged / stretch)
          : layout_.axes[axis].source(outputs.begin, 0) + staged;
  if (source < 0 || source >= layout_.axes[axis].input) return std::nullopt;
  return source;
}

void InputStage::fill(const float* input, const Box& box, Range channels,
                      std::byte* scratch) const {
  if (layout_.in_place) return;
  Box staged;
  for (int i = 0; i < kAxes; ++i) {
    staged[i].end = layout_.unfolded[i] ? layout_.extents[i] : layout_.axes[i].span(box[i].size());
  }
  const Axis& width = layout_.axes[kWidth];
  for_each_row(staged, kEveryRow, [&](const Point& row) {
    float* to = staged_.in(scratch) + layout_.strides.offset(row, 0);
    const float* from = input + channels.begin * caller_.channel;
    for (int i = 0; i < kWidth; ++i) {
      const std::optional<int64_t> source = source_of(i, box[i], row[i]);
      if (!source) {
        std::fill_n(to, staged[kWidth].end * layout_.strides.pixel[kWidth], 0.F);
        return;
      }
      from += *source * caller_.pixel[i];
    }
    const bool by_tap = layout_.unfolded[kWidth];
    for (int64_t tap = 0; tap < (by_tap ? width.taps : 1); ++tap) {
      fill_stretch(from, width.source(box[kWidth].begin, tap),
                   by_tap ? box[kWidth].size() : staged[kWidth].end, channels.size(),
                   to + layout_.tap_offset(kWidth, tap));
    }
  });
}

void InputStage::fill_stretch(const float* row, int64_t first, int64_t count, int64_t channels,
                              float* to) const {
  const int64_t pixel_floats = layout_.strides.pixel[kWidth];
  const Range inside = steps_inside(first, column_step_, count, layout_.axes[kWidth].input);
  std::fill(to, to + inside.begin * pixel_floats, 0.F);
  std::fill(to + inside.end * pixel_floats, to + count * pixel_floats, 0.F);
  if (inside.size() == 0) return;
  const float* from = row + (first + inside.begin * column_step_) * caller_.pixel[kWidth];
  copy_[channels](from, to + inside.begin * pixel_floats, inside.size());
}

}  // namespace tilefold::impl::conv

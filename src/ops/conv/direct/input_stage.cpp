#include "ops/conv/direct/input_stage.hpp"

#include <algorithm>
#include <cstring>

namespace tilefold::impl::conv {
namespace {

// As which the products take it.
Type staged_type(const Panels& panels) {
  if (panels.product == Product::s16) return panels.in_word == 1 ? Type::s32 : Type::s16;
  if (panels.product == Product::u8s8) return Type::u8;
  return panels.product == Product::bf16 ? Type::bf16 : Type::f32;
}

Conversion staging_conversion(const Problem& problem, const Panels& panels) {
  if (panels.product == Product::s16) return Conversion::add_offset;
  return problem.input.type == Type::s8 ? Conversion::unsign : Conversion::value;
}

bool has_whole_words(const Problem& problem, const Panels& panels) {
  if (panels.converts_input) {
    return !problem.has_input_zero_points || panels.group_inputs == panels.group_outputs;
  }
  return problem.input.type == staged_type(panels) &&
         panels.group_inputs == panels.group_words * panels.in_word &&
         std::ranges::all_of(problem.input.pixel,
                             [&](int64_t stride) { return stride % panels.in_word == 0; });
}

// Matrices read on from one row of a tile into the next.
bool rows_run_on(const Panels& panels, const DirectPlan& plan) {
  return panels.uses_matrices && plan.rows > 1;
}

bool has_adjoining_rows(const Problem& problem, int row_axis) {
  const Axis& width = problem.axes[kWidth];
  const Point& strides = problem.input.pixel;
  return width.stride == 1 && problem.axes[row_axis].stride == 1 && strides[kWidth] != 0 &&
         strides[row_axis] == width.input * strides[kWidth];
}

// Padding on the outer axes is left out of the tap table, unless the rows of a tile differ in it.
bool is_usable(const Problem& problem, const Panels& panels, const DirectPlan& plan) {
  for (int axis = 0; axis < kAxes; ++axis) {
    if (!problem.axes[axis].is_padded()) continue;
    const bool skipped = axis == kWidth ? plan.skips_columns : plan.tile()[axis] == 1;
    if (!skipped || !problem.finite_weights || panels.compensates) return false;
  }
  if (rows_run_on(panels, plan) && !has_adjoining_rows(problem, plan.row_axis)) return false;
  return problem.input.has_contiguous_channels() && has_whole_words(problem, panels) &&
         !panels.joins_taps;
}

}  // namespace

bool can_skip_columns(const Problem& problem, const Panels& panels, int64_t block_columns,
                      const Target& target) {
  constexpr int64_t kMostRowWords = 2048;  // A long sum can pause only between rows of taps.
  constexpr int64_t kMostEdgeTiles = 8;
  const Axis& width = problem.axes[kWidth];
  if (!width.is_padded() || !problem.finite_weights || panels.compensates || panels.uses_matrices ||
      panels.row_taps > kMostUnrolledTaps ||
      (panels.reduction == Reduction::gemm &&
       panels.row_taps * panels.group_words > kMostRowWords)) {
    return false;
  }
  // Tiles differ only where a tap enters or leaves the image.
  const int64_t reached = ceil_div(width.span(1), width.stride * panels.tile_pixels(target));
  const bool inner_blocks_are_inside =
      width.source(block_columns, 0) >= 0 &&
      width.source(width.output - 2 - block_columns, width.taps - 1) < width.input;
  return std::min(reached, 2 * panels.row_taps) <= kMostEdgeTiles &&
         (width.output <= 4 * block_columns || inner_blocks_are_inside);
}

InputLayout::InputLayout(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                         int64_t channels)
    : axes(problem.axes),
      block(plan.block),
      group_words(panels.group_words),
      in_place(is_usable(problem, panels, plan)),
      skips_columns(plan.skips_columns) {
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = problem.axes[i];
    const int64_t span = axis.span(plan.block[i]);
    const int64_t by_tap = capped_product(axis.taps, plan.block[i]);
    // A span of the width is copied faster than it could be picked from.
    unfolded[i] = span > by_tap * (i == kWidth && !problem.input.has_contiguous_channels() ? 4 : 1);
    // Rows that are skipped would be idle positions.
    if (i == plan.row_axis && rows_run_on(panels, plan) && axis.stride > 1) unfolded[i] = true;
    extents[i] = unfolded[i] ? by_tap : span;
    output_steps[i] = unfolded[i] && !in_place ? 1 : axis.stride;
  }
  if (unfolded[kWidth] && !in_place) skips_columns = false;
  if (rows_run_on(panels, plan)) extents[kWidth] = round_up(extents[kWidth], output_steps[kWidth]);

  const int64_t pixel_words = panels.reduction == Reduction::window && channels > panels.lanes
                                  ? round_up(channels, panels.lanes)
                                  : unaliased_stride(panels.words_of(channels));
  strides = in_place ? problem.input : Strides::dense(extents, pixel_words);
  if (in_place && panels.in_word > 1) {
    for (int64_t& stride : strides.pixel) stride /= panels.in_word;
    strides.type = Type::f32;
  }
}

TapRow InputLayout::tap_row(Range columns, int64_t first, int64_t count) const {
  const Axis& width = axes[kWidth];
  TapRow row{count, output_steps[kWidth], count > 1 ? tap_steps(kWidth, width.taps_apart()) : 1};
  if (!skips_columns) return row;
  const int64_t start = width.source(columns.begin, first);
  const int64_t span = row.column(columns.size() - 1, count - 1) + 1;
  row.inside = steps_inside(start, 1, span, width.input);
  return row;
}

InputStage::InputStage(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                       int64_t channels, const Target& target, ScratchLayout& layout)
    : caller_(problem.input),
      layout_(problem, panels, plan, channels),
      column_step_(layout_.unfolded[kWidth] ? layout_.axes[kWidth].stride : 1),
      has_gaps_(panels.product == Product::bf16 && panels.group_inputs < 2 * panels.group_words) {
  if (layout_.in_place) return;
  staged_ = layout.add<float>(layout_.staged_floats());
  RunStrides from = caller_.runs();
  from.pixel *= column_step_;
  const RunStrides to{.pixel = layout_.strides.pixel[kWidth] * panels.in_word,
                      .type = staged_type(panels)};
  const int64_t columns = std::min(layout_.extents[kWidth], layout_.axes[kWidth].input);
  const int64_t all =
      panels.reduction == Reduction::window ? problem.input_channels() : problem.group_inputs;
  copy_ = BySize<Copier>(all, channels, [&](int64_t count) {
    return Copier(target, count, from, to, columns, staging_conversion(problem, panels));
  });
}

const void* InputStage::origin(const void* input, const Box& box, Range channels,
                               std::byte* scratch) const {
  if (!layout_.in_place) return staged_.in(scratch);
  Point first;
  for (int i = 0; i < kAxes; ++i) first[i] = layout_.axes[i].source(box[i].begin, 0);
  return caller_.at(input, first, channels.begin);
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

void InputStage::fill(const Pointers& pointers, const Box& box, Range channels, std::byte* scratch,
                      const std::array<bool, kAxes>& unread) const {
  if (layout_.in_place) return;
  Box staged;
  for (int i = 0; i < kAxes; ++i) {
    staged[i].end = layout_.unfolded[i] ? layout_.extents[i] : layout_.axes[i].span(box[i].size());
  }
  const Axis& width = layout_.axes[kWidth];
  for_each_row(staged, kEveryRow, [&](const Point& row) {
    float* to = staged_.in(scratch) + layout_.strides.offset(row, 0);
    Point from{};
    for (int i = 0; i < kWidth; ++i) {
      const std::optional<int64_t> source = source_of(i, box[i], row[i]);
      if (!source && unread[i]) return;
      if (!source) return pad(pointers, channels, to, staged[kWidth].end);
      from[i] = *source;
    }
    const bool by_tap = layout_.unfolded[kWidth];
    for (int64_t tap = 0; tap < (by_tap ? width.taps : 1); ++tap) {
      fill_stretch(pointers, caller_.at(pointers.input, from, channels.begin),
                   width.source(box[kWidth].begin, tap),
                   by_tap ? box[kWidth].size() : staged[kWidth].end, channels,
                   to + layout_.tap_offset(kWidth, tap));
    }
  });
}

void InputStage::fill_stretch(const Pointers& pointers, const void* row, int64_t first,
                              int64_t count, Range channels, float* to) const {
  const int64_t pixel_words = layout_.strides.pixel[kWidth];
  const Range inside = steps_inside(first, column_step_, count, layout_.axes[kWidth].input);
  pad(pointers, channels, to, has_gaps_ ? inside.end : inside.begin);
  pad(pointers, channels, to + inside.end * pixel_words, count - inside.end);
  if (inside.size() == 0) return;
  copy_[channels.size()](caller_.at(row, {0, 0, 0, first + inside.begin * column_step_}),
                         to + inside.begin * pixel_words, inside.size(), 1, channels.begin,
                         pointers.input_offsets);
}

void InputStage::pad(const Pointers& pointers, Range channels, float* to, int64_t pixels) const {
  const int64_t pixel_words = layout_.strides.pixel[kWidth];
  if (pointers.padding == nullptr) return std::fill(to, to + pixels * pixel_words, 0.F);
  const int64_t bytes = layout_.group_words * kFloatBytes;
  const uint8_t* const zero_points =
      pointers.padding + quotient(channels.begin, channels.size()) * bytes;
  for (int64_t i = 0; i < pixels; ++i) std::memcpy(to + i * pixel_words, zero_points, bytes);
}

}  // namespace tilefold::impl::conv

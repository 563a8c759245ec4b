#include "ops/conv/direct/input_stage.hpp"

#include <algorithm>
#include <cstring>

#include "ops/conv/direct/sum_cut.hpp"

namespace tilefold::impl::conv {
namespace {

// Gives the type in which the products take the input.
Type staged_type(const Panels& panels) {
  if (panels.product == Product::s16) return panels.in_word == 1 ? Type::s32 : Type::s16;
  if (has_bytes(panels.product)) return byte_type(panels.product);
  return panels.product == Product::bf16 ? Type::bf16 : Type::f32;
}

Conversion staging_conversion(const Problem& problem, const Panels& panels) {
  if (panels.product == Product::s16) return Conversion::add_offset;
  const bool flips = has_bytes(panels.product) && problem.input.type != byte_type(panels.product);
  return flips ? Conversion::flip_sign : Conversion::value;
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

// Whether the kernel reads on from one row of a tile into the next.
bool rows_run_on(const Panels& panels, const DirectScheme& scheme) {
  return panels.kind->rows_run_on && scheme.rows > 1;
}

bool has_adjoining_rows(const Problem& problem, int row_axis) {
  const Axis& width = problem.axes[kWidth];
  const Point& strides = problem.input.pixel;
  return width.stride == 1 && problem.axes[row_axis].stride == 1 && strides[kWidth] != 0 &&
         strides[row_axis] == width.input * strides[kWidth];
}

// Whether kernels can read the input in place. Padding on the outer axes is left out of the tap
// table, unless the rows of a tile differ in it.
bool is_usable(const Problem& problem, const Panels& panels, const DirectScheme& scheme) {
  if (scheme.always_stages || !problem.prologue.empty()) return false;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (!problem.axes[axis].is_padded()) continue;
    const bool skipped = axis == kWidth ? scheme.skips_columns : scheme.tile()[axis] == 1;
    if (!skipped || !problem.finite_weights || panels.compensates) return false;
  }
  if (rows_run_on(panels, scheme) && !has_adjoining_rows(problem, scheme.row_axis)) return false;
  return problem.input.has_contiguous_channels() && has_whole_words(problem, panels) &&
         !panels.joins_taps;
}

}  // namespace

bool can_skip_columns(const Problem& problem, const Panels& panels, int64_t block_columns,
                      const Cpu& cpu) {
  constexpr int64_t kMostEdgeTiles = 8;
  const Axis& width = problem.axes[kWidth];
  if (!width.is_padded() || !problem.finite_weights || panels.compensates ||
      !panels.kind->can_skip_columns || width.taps_in_phase() > kMostUnrolledTaps ||
      (!panels.kind->unrolls_taps && width.taps_in_phase() * panels.group_words > kMostRowWords)) {
    return false;
  }
  // Tiles differ only where a tap enters or leaves the image.
  const int64_t reached = ceil_div(width.span(1), width.stride * panels.tile_pixels(cpu));
  const bool inner_blocks_are_inside =
      width.source(block_columns, 0) >= 0 &&
      width.source(width.output - 2 - block_columns, width.taps - 1) < width.input;
  return std::min(reached, 2 * panels.row_taps) <= kMostEdgeTiles &&
         (width.output <= 4 * block_columns || inner_blocks_are_inside);
}

InputLayout::InputLayout(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
                         int64_t channels)
    : axes(problem.axes),
      block(scheme.block),
      group_words(panels.group_words),
      in_place(is_usable(problem, panels, scheme)),
      skips_columns(scheme.skips_columns) {
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = problem.axes[i];
    const int64_t span = axis.span(scheme.block[i]);
    const int64_t by_tap = capped_product(axis.taps, scheme.block[i]);
    // A span of the width is copied faster than it could be picked from.
    unfolded[i] = span > by_tap * (i == kWidth && !problem.input.has_contiguous_channels() ? 4 : 1);
    // Rows that are skipped would be idle positions.
    if (i == scheme.row_axis && rows_run_on(panels, scheme) && axis.stride > 1) unfolded[i] = true;
    extents[i] = unfolded[i] ? by_tap : span;
    output_steps[i] = unfolded[i] && !in_place ? 1 : axis.stride;
  }
  if (unfolded[kWidth] && !in_place) skips_columns = false;
  if (rows_run_on(panels, scheme))
    extents[kWidth] = round_up(extents[kWidth], output_steps[kWidth]);

  int64_t pitch = panels.kind->staged_pitch(panels, channels);
  if (scheme.walks_pixels && pitch * output_steps[kWidth] % 128 == 0) pitch = spread_stride(pitch);
  strides = in_place ? problem.input : Strides::dense(extents, pitch);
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

InputStage::InputStage(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
                       int64_t channels, const Target& target, ScratchLayout& layout)
    : caller_(problem.input),
      layout_(problem, panels, scheme, channels),
      has_gaps_(panels.product == Product::bf16 && panels.group_inputs < 2 * panels.group_words) {
  if (layout_.in_place) return;
  staged_ = layout.add<Word>(layout_.staged_words());
  for (int i = 0; i < kAxes; ++i) steps_[i] = layout_.unfolded[i] ? layout_.axes[i].stride : 1;
  Strides staged = layout_.strides;
  for (int64_t& stride : staged.pixel) stride *= panels.in_word;
  staged.type = staged_type(panels);
  const int64_t columns = std::min(layout_.extents[kWidth], layout_.axes[kWidth].input);
  const int64_t all = panels.kind->spans_groups ? problem.input_channels() : problem.group_inputs;
  constexpr int64_t kColumnsAhead = 8;  // Kernels prefetch no input that has gaps.
  copy_ = InputCopy(caller_, problem.prologue,
                    {steps_, staged, columns, staging_conversion(problem, panels), kColumnsAhead},
                    {{all, channels}}, target);
}

const void* InputStage::origin(const void* input, const Box& box, Range channels,
                               std::byte* scratch) const {
  if (!layout_.in_place) return staged_.in(scratch);
  Point first;
  for (int i = 0; i < kAxes; ++i) first[i] = layout_.axes[i].source(box[i].begin, 0);
  return caller_.at(input, first, channels.begin);
}

InputStage::Strip InputStage::strip(int axis, Range outputs, int64_t index) const {
  const Axis& along = layout_.axes[axis];
  const int64_t first = along.source(outputs.begin, index);
  const int64_t count = layout_.unfolded[axis] ? outputs.size() : along.span(outputs.size());
  return {first, count, steps_inside(first, steps_[axis], count, along.input),
          layout_.tap_offset(axis, index)};
}

void InputStage::fill(const Pointers& pointers, const Box& box, Range channels, std::byte* scratch,
                      const std::array<bool, kAxes>& unread) const {
  if (layout_.in_place) return;
  const Point counts{1, strips(kDepth), strips(kHeight), strips(kWidth)};
  for (int64_t i = 0; i < volume(counts); ++i) {
    const Point index = unravel(i, counts);
    const Strip sheets = strip(kDepth, box[kDepth], index[kDepth]);
    const Strip rows = strip(kHeight, box[kHeight], index[kHeight]);
    const Strip columns = strip(kWidth, box[kWidth], index[kWidth]);
    const Strip samples = strip(kBatch, box[kBatch], 0);
    Word* const corner = staged_.in(scratch) + sheets.offset + rows.offset + columns.offset;
    for_each_row(
        {{{0, samples.count}, {0, sheets.count}, {0, 1}}}, kEveryRow, [&](const Point& place) {
          Word* const to = corner + layout_.strides.offset(place, 0);
          if (samples.inside.contains(place[kBatch]) && sheets.inside.contains(place[kDepth])) {
            const Point from{samples.first + place[kBatch] * steps_[kBatch],
                             sheets.first + place[kDepth] * steps_[kDepth]};
            fill_patch(pointers, from, rows, columns, channels, !unread[kHeight], to);
          } else if (!unread[kDepth]) {
            fill_patch(pointers, {}, {0, rows.count, {}, 0}, columns, channels, true, to);
          }
        });
  }
}

void InputStage::fill_patch(const Pointers& pointers, const Point& sheet, const Strip& rows,
                            const Strip& columns, Range channels, bool pads_rows, Word* to) const {
  const int64_t pixel = layout_.strides.pixel[kWidth];
  const int64_t row = layout_.strides.pixel[kHeight];
  const Range padded = pads_rows ? Range{0, rows.count} : rows.inside;
  const bool pads_columns =
      has_gaps_ || (columns.inside.size() < columns.count && !layout_.skips_columns);
  if (pads_columns && pixel < kLineFloats && !layout_.unfolded[kWidth]) {
    // Such short rows take longer to call for than to fill.
    pad(pointers, channels, to + padded.begin * row, padded.size() * layout_.extents[kWidth]);
  } else {
    for (int64_t i = padded.begin; i < padded.end; ++i) {
      if (has_gaps_ || !rows.inside.contains(i)) {
        pad(pointers, channels, to + i * row, columns.count);
      } else if (pads_columns) {
        pad(pointers, channels, to + i * row, columns.inside.begin);
        pad(pointers, channels, to + i * row + columns.inside.end * pixel,
            columns.count - columns.inside.end);
      }
    }
  }
  if (rows.inside.size() == 0 || columns.inside.size() == 0) return;
  const Point from{sheet[kBatch], sheet[kDepth], rows.first + rows.inside.begin * steps_[kHeight],
                   columns.first + columns.inside.begin * steps_[kWidth]};
  copy_(pointers.input_data(), from, {1, 1, rows.inside.size(), columns.inside.size()}, channels,
        to + rows.inside.begin * row + columns.inside.begin * pixel, pointers.input_offsets);
}

void InputStage::pad(const Pointers& pointers, Range channels, Word* to, int64_t pixels) const {
  const int64_t pixel_words = layout_.strides.pixel[kWidth];
  if (pointers.padding == nullptr) return std::fill(to, to + pixels * pixel_words, Word{});
  const int64_t bytes = layout_.group_words * kFloatBytes;
  const uint8_t* const zero_points =
      pointers.padding + quotient(channels.begin, channels.size()) * bytes;
  for (int64_t i = 0; i < pixels; ++i) std::memcpy(to + i * pixel_words, zero_points, bytes);
}

}  // namespace tilefold::impl::conv

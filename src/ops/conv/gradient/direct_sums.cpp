#include "ops/conv/gradient/direct_sums.hpp"

#include "ops/conv/gradient/kind.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {

double share_summed(const Problem& problem, const InputLayout& input) {
  double inside = input.skips_columns ? share_inside(problem.axes[kWidth]) : 1;
  for (int axis = 0; axis < kWidth; ++axis) inside *= share_inside(problem.axes[axis]);
  return inside;
}

Range summed_columns(const InputLayout& input, Range columns, int64_t tap) {
  return input.skips_columns ? input.axes[kWidth].positions_inside(columns, tap)
                             : Range{0, columns.size()};
}

int64_t input_offset(const InputLayout& input, const Point& tap, int64_t column) {
  int64_t offset = column * input.output_stride(kWidth);
  for (int i = 0; i < kAxes; ++i) offset += input.tap_offset(i, tap[i]);
  return offset;
}

int64_t list_rows_of(const Box& rows, const Strides& first, const Strides& second, Tap* table) {
  Tap* end = table;
  const Tap step{first.pixel[kHeight] * kFloatBytes, second.pixel[kHeight] * kFloatBytes};
  for_each_row(rows, kEverySheet, [&](const Point& corner) {
    Tap row{first.offset(corner, 0) * kFloatBytes, second.offset(corner, 0) * kFloatBytes};
    for (int64_t left = rows[kHeight].size(); left > 0; --left) {
      *end++ = row;
      row = {row.input + step.input, row.weights + step.weights};
    }
  });
  return end - table;
}

DirectScheme reading_plan(const Problem& problem, const Panels& panels,
                          const GradientOrder& order) {
  const GradientKind& kind = gradient_kind(panels, order);
  const bool has_taps = volume(problem.along_axes(&Axis::taps)) > 1;
  const int64_t stride = problem.input.pixel[kWidth];
  // Each tap comes back to the same pixels, and so does each panel. A narrow one has too little
  // arithmetic to hide the wait for pixels that crowd L2 as well.
  const bool is_crowded = (has_taps && crowds_l1(stride, problem.group_inputs)) ||
                          (panels.widest() <= kLineFloats && panels.per_run > 1 &&
                           stride * problem.axes[kWidth].stride % (has_taps ? 256 : 1024) == 0);
  return {.block = order.block,
          .skips_columns = order.skips_columns,
          .always_stages = kind.stages_crowded_input && is_crowded,
          .walks_pixels = kind.walks_pixels};
}

Box rows_inside(const InputLayout& input, const Box& box, const Point& tap) {
  Box rows = at_origin(box);
  for (int i = 0; i < kWidth; ++i) rows[i] = input.axes[i].positions_inside(box[i], tap[i]);
  return rows;
}

UpcomingBytes upcoming_bytes(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input,
                             const Cpu& cpu) {
  UpcomingBytes bytes(problem, input, cpu);
  const bool most_panels = 2 * scheme.panels > panels.count();
  const bool most_inputs = panels.kind->spans_groups || scheme.panels > panels.per_run
                               ? most_panels
                               : 2 * scheme.inputs > problem.input_channels();
  if (!gradient_kind(panels, scheme.order).prefetches) bytes.input = bytes.output = 0;
  if (!most_inputs) bytes.input = 0;
  if (!most_panels) bytes.output = 0;
  return bytes;
}

}  // namespace tilefold::impl::conv

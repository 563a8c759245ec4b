#include "ops/conv/direct/row_kernels.hpp"

#include "kernels/dot.hpp"
#include "kernels/gemm.hpp"
#include "kernels/matrix_gemm.hpp"
#include "ops/conv/direct/upcoming.hpp"

namespace tilefold::impl::conv {
namespace {

// For each size of block that some phase of the axis has.
template <class Make>
auto for_blocks_of(const Axis& axis, int64_t block, const Make& make) {
  BySize<decltype(make(block))> items(axis.output, block, make);
  items.cover(axis.positions(axis.phases - 1), block, make);
  return items;
}

// Weights that come with the call were packed a moment ago, so they are in L2 if they fit.
bool weights_miss_l2(const Problem& problem, const Panels& panels, const Cpu& cpu) {
  if (panels.reduction == Reduction::window) return false;
  const int64_t width = problem.given_weights ? panels.widest() : panels.total_width();
  return panels.depth(problem) * width * kFloatBytes >
         cpu.l2_bytes / (problem.given_weights ? 2 : 4);
}

struct RowWriter {
  const Problem& problem;
  const Panels& panels;
  const DirectPlan& plan;
  const InputLayout& input;
  const TapTable& taps;
  int64_t channels;
  const Cpu& cpu;

  Gemm gemm(int64_t columns, int64_t rows) const {
    return {.rows = static_cast<int>(rows),
            .columns = columns,
            .channels = static_cast<int>(channels),
            .depth = taps.entry_depth(),
            .row_stride = input.output_stride(plan.row_axis),
            .column_stride = input.output_stride(kWidth),
            .ending = taps.has_chunks() ? Ending::as_told : Ending::epilogue,
            .weights_stay_in_l1 = taps.entry_depth() < kShallowDepth,
            .product = panels.product,
            .has_start = panels.compensates};
  }

  MatrixGemm matrix_gemm(int64_t columns, int64_t rows) const {
    const int64_t depth = panels.depth(problem);
    MatrixGemm result{gemm(columns, rows), panels.step, taps.longest_chunk(), depth * panels.lanes};
    result.weight_stride = panels.lanes;
    result.weights_stay_in_l1 = depth * panels.widest() * kFloatBytes <= cpu.l1_bytes / 4;
    return result;
  }

  Dot dot(int64_t columns) const {
    return {columns, static_cast<int>(channels), taps.entry_depth(), input.output_stride(kWidth)};
  }

  Window window(const TapRow& row, int64_t columns) const {
    return window_of(problem, panels, input, row, channels, columns);
  }

  int64_t prefetch_steps(int64_t columns) const {
    if (panels.reduction == Reduction::window) {
      return window_prefetch_steps(cpu.target, window({}, columns));
    }
    if (panels.uses_matrices) return matrix_prefetch_steps(matrix_gemm(columns, plan.rows));
    return panels.reduction == Reduction::gemm ? gemm_prefetch_steps(cpu.target, gemm(columns, 1))
                                               : dot_prefetch_steps(cpu.target, dot(columns));
  }

  // For the next block, and for the next chunk of weights.
  PrefetchPaces paces(int64_t columns) const {
    const int64_t steps =
        prefetch_steps(columns) * volume(plan.block) / (plan.block[kWidth] * plan.rows);
    UpcomingBytes upcoming(problem, input, cpu);
    if (plan.panels < panels.count()) upcoming.output = 0;  // A sweep writes only part of it.
    PrefetchPaces paces =
        upcoming.paces(steps * taps.size() * std::min(plan.panels, panels.count()));
    if (weights_miss_l2(problem, panels, cpu)) {
      paces.back() = prefetch_pace(taps.entry_depth() * panels.widest() * kFloatBytes, steps);
    }
    return paces;
  }

  ReduceKernel generate(const TapRow& row, int64_t columns, int64_t rows,
                        const Epilogue& epilogue) const {
    if (panels.reduction == Reduction::window) {
      return generate_window(cpu.target, window(row, columns), paces(columns), epilogue);
    }
    if (panels.reduction == Reduction::dot) {
      return generate_dot(cpu.target, dot(columns), paces(columns), epilogue);
    }
    if (panels.uses_matrices) {
      return generate_matrix_gemm(cpu.target, matrix_gemm(columns, rows), paces(columns), epilogue);
    }
    return generate_gemm(cpu.target, gemm(columns, rows), paces(columns), epilogue);
  }
};

}  // namespace

// The chunk of weights in use and the next one leave most of L2 to the block's input.
RowKernels::RowKernels(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                       const InputLayout& input, int64_t channels, const Epilogue& epilogue,
                       const Cpu& cpu)
    : taps_(problem, panels, input, panels.width_of(channels), cpu.l2_bytes / 8),
      weight_floats_(panels.depth(problem) * panels.width_of(channels)) {
  const RowWriter writer{problem, panels, plan, input, taps_, channels, cpu};
  const Axis& width = problem.axes[kWidth];
  prefetch_steps_ = {width.output, plan.block[kWidth],
                     [&](int64_t columns) { return writer.prefetch_steps(columns); }};
  for (const TapRow& row : taps_.rows()) {
    kernels_.push_back(for_blocks_of(width, plan.block[kWidth], [&](int64_t columns) {
      return for_blocks_of(problem.axes[plan.row_axis], plan.rows, [&](int64_t rows) {
        return writer.generate(row, columns, rows, epilogue);
      });
    }));
  }
}

Window window_of(const Problem& problem, const Panels& panels, const InputLayout& input,
                 const TapRow& row, int64_t channels, int64_t columns) {
  const Axis& width = problem.axes[kWidth];
  const int64_t weight_row = panels.width_of(channels);
  Window window{.columns = columns,
                .groups = channels / problem.group_outputs,
                .group_inputs = problem.group_inputs,
                .group_outputs = problem.group_outputs,
                .width = row.count,
                .stride = input.output_steps[kWidth],
                .column_stride = input.strides.pixel[kWidth],
                .weight_row_stride = weight_row,
                .input_type = input.strides.type,
                .product = panels.product,
                .has_offsets = input.in_place && problem.has_input_zero_points};
  if (row.count > 1) {
    window.dilation = input.tap_steps(kWidth, width.taps_apart());
    window.weight_tap_stride = width.taps_apart() * problem.group_inputs * weight_row;
  }
  if (input.in_place && width.is_padded()) {
    window.inside = {-width.source(0, row.first), width.input - width.source(0, row.first)};
  }
  return window;
}

}  // namespace tilefold::impl::conv

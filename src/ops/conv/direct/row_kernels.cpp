#include "ops/conv/direct/row_kernels.hpp"

#include "kernels/reduce/dot.hpp"
#include "kernels/reduce/gemm.hpp"
#include "kernels/reduce/matrix_gemm.hpp"
#include "ops/conv/direct/upcoming.hpp"

namespace tilefold::impl::conv {
namespace {

// Weights that come with the call were packed a moment ago, so they are in L2 if they fit.
bool weights_miss_l2(const Problem& problem, const Panels& panels, const Cpu& cpu) {
  if (panels.reduction == Reduction::window) return false;
  const int64_t width = problem.given_weights ? panels.widest() : panels.total_width();
  return panels.depth(problem) * width * kFloatBytes >
         cpu.l2_bytes / (problem.given_weights ? 2 : 4);
}

int64_t weight_tap_stride(const Problem& problem, const Panels& panels, int64_t channels) {
  return panels.row_taps == 1
             ? 0
             : problem.axes[kWidth].taps_apart() * panels.group_words * panels.width_of(channels);
}

struct RowWriter {
  const Problem& problem;
  const Panels& panels;
  const DirectScheme& scheme;
  const InputLayout& input;
  const TapTable& taps;
  int64_t channels;
  const Cpu& cpu;
  SumCut cut{problem, panels};

  Gemm gemm(const TapRow& row, int64_t columns, int64_t rows) const {
    return {.rows = static_cast<int>(rows),
            .columns = columns,
            .channels = static_cast<int>(channels),
            .depth = taps.tap_depth(),
            .taps = row,
            .row_stride = input.output_stride(scheme.row_axis),
            .column_stride = input.output_stride(kWidth),
            .tap_stride = row.dilation * input.strides.pixel[kWidth],
            .weight_tap_stride = weight_tap_stride(problem, panels, channels),
            .ending = taps.has_chunks() && !cut.is_long ? Ending::as_told : Ending::epilogue,
            .weights_stay_in_l1 = taps.entry_depth() < kShallowDepth,
            .product = panels.product,
            .has_start = panels.compensates};
  }

  MatrixGemm matrix_gemm(int64_t columns, int64_t rows) const {
    const int64_t depth = panels.depth(problem);
    MatrixGemm result{gemm({}, columns, rows), panels.step, taps.longest_chunk(),
                      depth * panels.lanes};
    result.depth = taps.entry_depth();
    result.weight_stride = panels.lanes;
    result.weights_stay_in_l1 = depth * panels.widest() * kFloatBytes <= cpu.l1_bytes / 4;
    return result;
  }

  Dot dot(const TapRow& row, int64_t columns) const {
    return {columns,
            static_cast<int>(channels),
            taps.tap_depth(),
            row,
            input.strides.pixel[kWidth],
            weight_tap_stride(problem, panels, channels),
            panels.group_words};
  }

  Window window(const TapRow& row, int64_t columns) const {
    return window_of(problem, panels, input, row, channels, columns);
  }

  int64_t prefetch_steps(const TapRow& row, int64_t columns) const {
    if (panels.reduction == Reduction::window) {
      return window_prefetch_steps(cpu.target, window(row, columns));
    }
    if (panels.uses_matrices) return matrix_prefetch_steps(matrix_gemm(columns, scheme.rows));
    return panels.reduction == Reduction::gemm
               ? gemm_prefetch_steps(cpu.target, gemm(row, columns, 1))
               : dot_prefetch_steps(cpu.target, dot(row, columns));
  }

  // For the next block, and for the next chunk of weights.
  PrefetchPaces paces(const TapRow& row, int64_t columns) const {
    const int64_t steps =
        prefetch_steps(row, columns) * volume(scheme.block) / (scheme.block[kWidth] * scheme.rows);
    UpcomingBytes upcoming(problem, input, cpu);
    if (scheme.panels < panels.count()) upcoming.output = 0;  // A sweep writes only part of it.
    const int64_t entries = taps.size() * ceil_div(panels.group_words, cut.tap_words);
    PrefetchPaces paces = upcoming.paces(steps * entries * std::min(scheme.panels, panels.count()));
    if (weights_miss_l2(problem, panels, cpu)) {
      paces.back() = prefetch_pace(taps.entry_depth() * panels.widest() * kFloatBytes, steps);
    }
    return paces;
  }

  ReduceKernel generate(const TapRow& row, int64_t columns, int64_t rows,
                        const Epilogue& epilogue) const {
    if (panels.reduction == Reduction::window) {
      return generate_window(cpu.target, window(row, columns), paces(row, columns), epilogue);
    }
    if (panels.reduction == Reduction::dot) {
      return generate_dot(cpu.target, dot(row, columns), paces(row, columns), epilogue);
    }
    if (panels.uses_matrices) {
      return generate_matrix_gemm(cpu.target, matrix_gemm(columns, rows), paces(row, columns),
                                  epilogue);
    }
    return generate_gemm(cpu.target, gemm(row, columns, rows), paces(row, columns), epilogue);
  }
};

}  // namespace

// The chunk of weights in use and the next one leave most of L2 to the block's input.
RowKernels::RowKernels(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
                       const InputLayout& input, int64_t channels, int64_t words,
                       const Epilogue& epilogue, const Cpu& cpu)
    : taps_(problem, panels, input, panels.width_of(channels), words, cpu.l2_bytes / 8),
      weight_floats_(panels.depth(problem) * panels.width_of(channels)) {
  const RowWriter writer{problem, panels, scheme, input, taps_, channels, cpu};
  const Axis& row_axis = problem.axes[scheme.row_axis];
  const auto cover = [&](const Phase& phase, int64_t all_columns) {
    for (const Range columns : unlike_blocks(all_columns, scheme.block[kWidth])) {
      const TapRow row = input.tap_row(columns, phase.first_tap, phase.row_taps);
      if (find(columns.size(), row) != nullptr) continue;
      const int64_t pixel = round_up(channels, panels.lanes);
      const Epilogue store{{}, {{.row = columns.size() * pixel, .column = pixel}}};
      const auto generate = [&](int64_t rows) {
        return writer.generate(row, columns.size(), rows, writer.cut.is_long ? store : epilogue);
      };
      Kind kind{columns.size(),
                row,
                writer.prefetch_steps(row, columns.size()),
                {row_axis.output, scheme.rows, generate}};
      kind.by_rows.cover(row_axis.positions(row_axis.phases - 1), scheme.rows, generate);
      if (writer.cut.is_long) {
        kind.finish =
            generate_finish(cpu.target, {channels, columns.size(), columns.size()}, epilogue);
      }
      kinds_.push_back(std::move(kind));
    }
  };
  const Axis& width = problem.axes[kWidth];
  for (const Phase& phase : taps_.phases()) cover(phase, width.positions(phase.index[kWidth]));
  if (!taps_.has_empty_phases()) return;
  for (const int64_t phase : {int64_t{0}, width.phases - 1}) cover({}, width.positions(phase));
}

const RowKernels::Kind* RowKernels::find(int64_t columns, const TapRow& row) const {
  const auto found = std::ranges::find_if(
      kinds_, [&](const Kind& kind) { return kind.columns == columns && kind.row == row; });
  return found != kinds_.end() ? &*found : nullptr;
}

Window window_of(const Problem& problem, const Panels& panels, const InputLayout& input,
                 const TapRow& row, int64_t channels, int64_t columns) {
  return {.columns = columns,
          .groups = channels / problem.group_outputs,
          .group_inputs = problem.group_inputs,
          .group_outputs = problem.group_outputs,
          .taps = row,
          .column_stride = input.strides.pixel[kWidth],
          .weight_row_stride = panels.width_of(channels),
          .weight_tap_stride = weight_tap_stride(problem, panels, channels),
          .input_type = input.strides.type,
          .product = panels.product,
          .has_offsets = input.in_place && problem.has_input_zero_points};
}

}  // namespace tilefold::impl::conv

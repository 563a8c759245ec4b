#include "ops/conv/direct/blocks.hpp"

#include "kernels/window.hpp"

namespace tilefold::impl::conv {

DirectBlocks::DirectBlocks(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                           const Cpu& cpu, const OutputStage& output, ScratchLayout& layout)
    : problem_(problem),
      panels_(panels),
      plan_(plan),
      cpu_(cpu),
      output_(output),
      input_(problem, panels, plan, cpu.target, layout),
      column_floats_(volume(problem.along_axes(&Axis::taps)) * problem.group_inputs) {
  for (int axis = 0; axis < kWidth; ++axis) {
    skips_padding_[axis] =
        problem.axes[axis].is_padded() && problem.finite_weights && plan.tile()[axis] == 1;
  }
  by_channels_ = {panels.run, panels.size, [&](int64_t size) { return panel_kernels(size); }};
  const TapTable& taps = by_channels_[panels.size].taps;
  if (taps.chunk() < taps.size()) {
    partial_ = layout.add<float>(volume(plan.block) * panels.widest());
  }
  selected_taps_ = layout.add<Tap>(taps.chunk());
}

DirectBlocks::PanelKernels DirectBlocks::panel_kernels(int64_t channels) const {
  // The chunk in use and the next one leave most of L2 to the block's input.
  TapTable taps(problem_, panels_, input_.layout(), round_up(channels, panels_.lanes),
                cpu_.l2_bytes / 8);
  const auto by_rows = [&](int64_t columns) {
    return BySize<RowKernel>(problem_.axes[plan_.row_axis].output, plan_.rows, [&](int64_t rows) {
      return panels_.reduction == Reduction::gemm ? gemm_kernel(taps, channels, columns, rows)
                                                  : window_kernel(taps, channels, columns);
    });
  };
  BySize<BySize<RowKernel>> kernels(problem_.axes[kWidth].output, plan_.block[kWidth], by_rows);
  return {std::move(taps), std::move(kernels)};
}

DirectBlocks::RowKernel DirectBlocks::gemm_kernel(const TapTable& taps, int64_t channels,
                                                  int64_t columns, int64_t rows) const {
  Gemm gemm{.rows = static_cast<int>(rows),
            .columns = columns,
            .channels = static_cast<int>(channels),
            .depth = taps.entry_depth(),
            .row_stride = input_.layout().output_stride(plan_.row_axis),
            .column_stride = input_.layout().output_stride(kWidth),
            .resumable = taps.chunk() < taps.size()};
  const int64_t steps = gemm_prefetch_steps(cpu_.target, gemm);
  const int64_t block_steps = steps * volume(plan_.block) / (plan_.block[kWidth] * plan_.rows);
  if (column_floats_ * panels_.total_width() * kFloatBytes > cpu_.l2_bytes / 4) {
    gemm.fastest_prefetch[0] =
        prefetch_pace(gemm.depth * panels_.widest() * kFloatBytes, block_steps);
  }
  if (plan_.block != problem_.along_axes(&Axis::output) && problem_.input.channel == 1) {
    const int64_t block_floats =
        capped_product(volume(input_.layout().extents), problem_.input_channels());
    gemm.fastest_prefetch[1] =
        prefetch_pace(block_floats * kFloatBytes, block_steps * taps.size() * panels_.count());
  }
  return {generate_gemm(cpu_.target, gemm, output_.epilogue(plan_.row_axis)), steps};
}

DirectBlocks::RowKernel DirectBlocks::window_kernel(const TapTable& taps, int64_t channels,
                                                    int64_t columns) const {
  const InputLayout& input = input_.layout();
  const Axis& width = problem_.axes[kWidth];
  Window window{.columns = columns,
                .groups = channels / problem_.group_outputs,
                .group_inputs = problem_.group_inputs,
                .group_outputs = problem_.group_outputs,
                .width = taps.entry_taps(),
                .stride = input.output_steps[kWidth],
                .dilation = input.tap_steps[kWidth],
                .column_stride = input.strides.pixel[kWidth],
                .weight_row_stride = round_up(channels, panels_.lanes)};
  if (input.in_place) window.inside = {width.padding, width.padding + width.input};
  return {generate_window(cpu_.target, window, output_.epilogue(plan_.row_axis))};
}

std::span<const std::byte> DirectBlocks::dense_input(const float* input, const Box& box) const {
  Point first;
  Point last;
  int64_t floats_read = problem_.input_channels();
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = problem_.axes[i];
    first[i] = std::max<int64_t>(axis.source(box[i].begin, 0), 0);
    last[i] = std::min(axis.source(box[i].end - 1, axis.taps - 1), axis.input - 1);
    if (last[i] < first[i]) return {};
    floats_read *= std::min(last[i] - first[i] + 1, box[i].size() * axis.taps);
  }
  const int64_t begin = problem_.input.offset(first, 0);
  const int64_t floats = problem_.input.offset(last, problem_.input_channels() - 1) + 1 - begin;
  if (floats <= 0 || floats > floats_read + floats_read / 2) return {};
  return std::as_bytes(std::span(input + begin, floats));
}

void DirectBlocks::compute(const Box& box, const Panel& panel, const OutputBlock& output,
                           std::span<const std::byte> upcoming) const {
  const PanelKernels& kernels = by_channels_[panel.outputs.size()];
  const TapTable& taps = kernels.taps;
  const BySize<RowKernel>& by_rows = kernels.by_columns_and_rows[box[kWidth].size()];
  const float* origin = input_.origin(output.pointers.input, box, panel.inputs, output.scratch);
  const float* all_weights = output.pointers.weights;
  const int64_t entry_floats = taps.entry_depth() * panel.width;
  const Range row_range = box[plan_.row_axis];

  const RowKernel& usual = by_rows[std::min(plan_.rows, row_range.size())];
  int64_t block_steps = usual.prefetch_steps * ceil_div(row_range.size(), plan_.rows);
  for (int axis = 0; axis < kWidth; ++axis) {
    if (axis != plan_.row_axis) block_steps *= box[axis].size();
  }
  Prefetch next_input{upcoming.data(),
                      prefetch_pace(std::ssize(upcoming), block_steps * taps.size())};

  TensorPointers tensors;
  ReduceArguments call{.weights = all_weights + panel.column * column_floats_,
                       .tensors = tensors.data()};
  for (int64_t first = 0; first < taps.size(); first += taps.chunk()) {
    const Range chunk{first, std::min(taps.size(), first + taps.chunk())};
    call.resume = chunk.begin > 0 ? 1 : 0;
    call.finish = chunk.end == taps.size() ? 1 : 0;
    call.partial = partial_.in(output.scratch);

    // Weights are read in the order they are stored, and after the last panel the first again.
    const float* ahead = call.weights + chunk.end * entry_floats;
    if (ahead >= all_weights + panels_.total_width() * column_floats_) ahead = all_weights;
    Prefetch next_weights{ahead, prefetch_pace(entry_floats * kFloatBytes, block_steps)};

    for_each_row(box, plan_.tile(), [&](const Point& pixel) {
      const int64_t rows = std::min(plan_.rows, row_range.end - pixel[plan_.row_axis]);
      const std::span<const Tap> selected = taps.select(chunk, problem_.axes, pixel, skips_padding_,
                                                        selected_taps_.in(output.scratch));
      call.taps = selected.data();
      call.tap_count = std::ssize(selected);
      call.input = origin;
      for (int axis = 0; axis < kWidth; ++axis) {
        call.input += (pixel[axis] - box[axis].begin) * input_.layout().output_stride(axis);
      }
      const int64_t steps = usual.prefetch_steps * call.tap_count;
      call.prefetch = {next_weights.take(steps), next_input.take(steps)};
      output_.locate(output, pixel, tensors);
      by_rows[rows].kernel(call);
      call.partial += rows * box[kWidth].size() * panel.width;
    });
  }
}

}  // namespace tilefold::impl::conv

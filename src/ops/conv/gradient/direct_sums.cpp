#include "ops/conv/gradient/direct_sums.hpp"

#include "kernels/gemm.hpp"
#include "kernels/row_sum.hpp"
#include "ops/conv/direct/row_kernels.hpp"
#include "ops/conv/gradient/paired_sums.hpp"

namespace tilefold::impl::conv {
namespace {

struct RowProduct {
  ReduceKernel kernel;
  int64_t steps;  // Of prefetching, for each entry of its table.
};

int64_t row_count(const GradientPlan& plan) {
  return volume(plan.order.block) / plan.order.block[kWidth];
}

// For each stack of taps, a GEMM whose rows are those taps and whose columns are the inputs. Its
// table has an entry for each row of the block.
class GemmSums final : public DirectSums {
 public:
  GemmSums(const Problem& problem, const Panels& panels, const GradientPlan& plan,
           const InputLayout& input, const Strides& gradient, const Cpu& cpu, ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        depth_(plan.inputs),
        joined_(input.joined_taps(depth_)),
        stack_(problem, panels, input, depth_, cpu.target),
        rows_(row_count(plan)),
        table_(layout.add<Tap>(rows_)) {
    const Point& block = plan.order.block;
    const auto generate = [&](int64_t outputs, int64_t inputs, int64_t columns) {
      const Gemm gemm{.rows = static_cast<int>(stack_.taps),
                      .columns = inputs * joined_,
                      .channels = static_cast<int>(outputs),
                      .depth = columns,
                      .row_stride = input.tap_offset(stack_.axis, 1),
                      .column_stride = 1,
                      .depth_stride = input.output_stride(kWidth),
                      .tap_stride = block[kHeight] > 1 ? std::optional(input.output_stride(kHeight))
                                                       : std::nullopt,
                      .weight_stride = gradient.pixel[kWidth],
                      .ending = Ending::partial,
                      .weights_stay_in_l1 = fits_l1(volume(block), panels.widest(), cpu) &&
                                            !crowds_l1(gradient.pixel[kWidth], panels.widest())};
      const int64_t steps = gemm_prefetch_steps(cpu.target, gemm);
      const PrefetchPaces paces = upcoming_bytes(problem, panels, plan, input, cpu)
                                      .paces(steps * rows_ * calls() * plan.panels);
      return RowProduct{generate_gemm(cpu.target, gemm, paces), steps};
    };
    products_ = {panels.run, panels.size, [&](int64_t outputs) {
                   return BySize<BySize<RowProduct>>(
                       problem.group_inputs, depth_, [&](int64_t inputs) {
                         return BySize<RowProduct>(
                             problem.axes[kWidth].output, block[kWidth],
                             [&](int64_t columns) { return generate(outputs, inputs, columns); });
                       });
                 }};
  }

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    const RowProduct& product = products_[panel.outputs.size()][inputs][block.box[kWidth].size()];
    Prefetches streams = block.upcoming.over(product.steps * rows_ * calls());
    ReduceArguments call{.weights = static_cast<const float*>(block.gradient),
                         .taps = table_.in(block.scratch),
                         .resume = block.is_first ? 0 : 1};
    for (int64_t index = 0; index < volume(taps_); index += joined_ * stack_.taps) {
      const Point tap = unravel(index, taps_);
      if (tap[kWidth] == 0) call.tap_count = list_rows(block, tap);
      int64_t offset = 0;
      for (int i = 0; i < kAxes; ++i) offset += input_.tap_offset(i, tap[i]);
      call.input = moved(block.input, offset * kFloatBytes);
      call.partial = piece + index * depth_ * panel.width;
      call.prefetch = take_steps(streams, product.steps * call.tap_count);
      product.kernel(call);
    }
  }

 private:
  int64_t calls() const { return volume(taps_) / joined_ / stack_.taps; }

  int64_t list_rows(const Block& block, const Point& tap) const {
    Tap* const table = table_.in(block.scratch);
    int64_t count = 0;
    Box rows = rows_inside(input_, block.box, tap);
    if (stack_.axis == kHeight && stack_.taps > 1) rows[kHeight] = {0, block.box[kHeight].size()};
    for_each_row(rows, kEveryRow, [&](const Point& row) {
      table[count++] = {input_.output_offset(row) * kFloatBytes,
                        gradient_.offset(row, 0) * kFloatBytes};
    });
    return count;
  }

  InputLayout input_;
  Strides gradient_;
  Point taps_;
  int64_t depth_;
  int64_t joined_;
  TapStack stack_;
  int64_t rows_;
  Slot<Tap> table_;
  BySize<BySize<BySize<RowProduct>>> products_;  // By outputs, inputs and columns.
};

// For each row of the block, one call that adds to all the taps.
class WindowSums final : public DirectSums {
 public:
  WindowSums(const Problem& problem, const Panels& panels, const GradientPlan& plan,
             const InputLayout& input, const Strides& gradient, const Cpu& cpu,
             ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        depth_(problem.depth()),
        rows_(row_count(plan)),
        block_sum_(layout.add<float>(depth_ * panels.widest())) {
    const UpcomingBytes upcoming = upcoming_bytes(problem, panels, plan, input, cpu);
    const auto product = [&](const TapTable& taps, int64_t outputs, int64_t columns) {
      const Window window = window_of(problem, panels, input, taps.rows()[0], outputs, columns);
      const int64_t steps = window_prefetch_steps(cpu.target, window);
      const PrefetchPaces paces = upcoming.paces(steps * taps.size() * rows_ * plan.panels);
      return RowProduct{
          generate_window_gradient(cpu.target, window, paces,
                                   {.column = gradient.pixel[kWidth], .type = gradient.type}),
          steps};
    };
    const auto kernels = [&](int64_t outputs) {
      const int64_t width = panels.width_of(outputs);
      TapTable taps(problem, panels, input, width, kHuge);
      BySize<RowProduct> by_columns(
          problem.axes[kWidth].output, plan.order.block[kWidth],
          [&](int64_t columns) { return product(taps, outputs, columns); });
      return Kernels{std::move(taps), std::move(by_columns),
                     generate_row_sum(cpu.target, depth_ * width)};
    };
    by_outputs_ = {panels.run, panels.size, kernels};
    selected_taps_ = layout.add<Tap>(by_outputs_[panels.size].taps.size());
  }

  void add(const Block& block, const Panel& panel, int64_t /*inputs*/,
           float* piece) const override {
    const Kernels& kernels = by_outputs_[panel.outputs.size()];
    const RowProduct& product = kernels.by_columns[block.box[kWidth].size()];
    Prefetches streams = block.upcoming.over(product.steps * rows_ * kernels.taps.size());
    float* const sum = block.is_first ? piece : block_sum_.in(block.scratch);
    std::fill_n(sum, depth_ * panel.width, 0.F);
    for_each_row(at_origin(block.box), kEveryRow, [&](const Point& row) {
      Point position = corner_of(block.box);
      for (int i = 0; i < kWidth; ++i) position[i] += row[i];
      const std::span<const Tap> taps =
          kernels.taps.select({0, kernels.taps.size()}, position, {true, true, true, false},
                              selected_taps_.in(block.scratch));
      void* const gradient = gradient_.at(block.gradient, row);
      product.kernel(
          {.input = moved(block.input, input_.output_offset(row) * size_of(input_.strides.type)),
           .weights = sum,
           .taps = taps.data(),
           .tap_count = std::ssize(taps),
           .tensors = &gradient,
           .prefetch = take_steps(streams, product.steps * std::ssize(taps))});
    });
    if (!block.is_first) kernels.add({sum, 1, 0, piece});
  }

 private:
  struct Kernels {
    TapTable taps;
    BySize<RowProduct> by_columns;
    RowSum add;
  };

  InputLayout input_;
  Strides gradient_;
  int64_t depth_;
  int64_t rows_;
  Slot<float> block_sum_;
  BySize<Kernels> by_outputs_;
  Slot<Tap> selected_taps_;
};

}  // namespace

TapStack::TapStack(const Problem& problem, const Panels& panels, const InputLayout& input,
                   int64_t inputs, const Target& target)
    : axis(input.joined_taps(inputs) == problem.axes[kWidth].taps ? kHeight : kWidth) {
  const int64_t columns = inputs * input.joined_taps(inputs);
  const bool skips_rows = axis == kHeight && input.in_place && problem.axes[axis].is_padded();
  if (skips_rows || inputs < problem.group_inputs ||
      columns > gemm_tile_pixels(target, panels.size))
    return;
  const int64_t most =
      (target.registers - kEpilogueRegisters) / ceil_div(panels.size, target.lanes) / columns;
  for (taps = most; problem.axes[axis].taps % taps != 0;) --taps;
}

Box rows_inside(const InputLayout& input, const Box& box, const Point& tap) {
  Box rows = at_origin(box);
  for (int i = 0; i < kWidth; ++i) {
    const Axis& axis = input.axes[i];
    rows[i] = steps_inside(axis.source(box[i].begin, tap[i]), axis.stride, rows[i].end, axis.input);
  }
  return rows;
}

UpcomingBytes upcoming_bytes(const Problem& problem, const Panels& panels, const GradientPlan& plan,
                             const InputLayout& input, const Cpu& cpu) {
  UpcomingBytes bytes(problem, input, cpu);
  const bool most_panels = 2 * plan.panels > panels.count();
  const bool most_inputs = panels.reduction == Reduction::window
                               ? most_panels
                               : 2 * plan.inputs > problem.input_channels();
  if (!most_inputs) bytes.input = 0;
  if (!most_panels) bytes.output = 0;
  return bytes;
}

std::unique_ptr<DirectSums> DirectSums::make(const Problem& problem, const Panels& panels,
                                             const GradientPlan& plan, const InputLayout& input,
                                             const Strides& gradient, const Cpu& cpu,
                                             ScratchLayout& layout) {
  if (panels.reduction == Reduction::window) {
    return std::make_unique<WindowSums>(problem, panels, plan, input, gradient, cpu, layout);
  }
  if (plan.order.in_pairs)
    return make_paired_sums(problem, panels, plan, input, gradient, cpu, layout);
  return std::make_unique<GemmSums>(problem, panels, plan, input, gradient, cpu, layout);
}

}  // namespace tilefold::impl::conv

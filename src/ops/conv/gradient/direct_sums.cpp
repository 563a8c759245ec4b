#include "ops/conv/gradient/direct_sums.hpp"

#include "kernels/gemm.hpp"
#include "kernels/row_sum.hpp"
#include "ops/conv/direct/row_kernels.hpp"

namespace tilefold::impl::conv {
namespace {

// For each tap, a GEMM whose table has an entry for each row of the block.
class GemmSums final : public DirectSums {
 public:
  GemmSums(const Problem& problem, const Panels& panels, const GradientPlan& plan,
           const InputLayout& input, const Strides& gradient, const Target& target,
           ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        depth_(plan.inputs),
        joined_(input.joined_taps(problem, depth_)),
        rows_(volume(plan.order.block) / plan.order.block[kWidth]),
        table_(layout.add<Tap>(rows_)) {
    const Point& block = plan.order.block;
    const auto generate = [&](int64_t outputs, int64_t inputs, int64_t columns) {
      const Gemm gemm{.columns = inputs * joined_,
                      .channels = static_cast<int>(outputs),
                      .depth = columns,
                      .column_stride = 1,
                      .depth_stride = input.output_stride(kWidth),
                      .weight_stride = gradient.pixel[kWidth],
                      .ending = Ending::partial};
      const int64_t steps = gemm_prefetch_steps(target, gemm);
      const int64_t all_steps = steps * rows_ * volume(taps_) / joined_ * plan.panels;
      const auto pace = [&](const Point& extents, int64_t channels) {
        return prefetch_pace(capped_product(volume(extents), channels) * kFloatBytes, all_steps);
      };
      const PrefetchPaces paces{pace(input.extents, problem.input_channels()),
                                pace(block, problem.output_channels())};
      return Product{generate_gemm(target, gemm, paces), steps};
    };
    products_ = {panels.run, panels.size, [&](int64_t outputs) {
                   return BySize<BySize<Product>>(
                       problem.group_inputs, depth_, [&](int64_t inputs) {
                         return BySize<Product>(
                             problem.axes[kWidth].output, block[kWidth],
                             [&](int64_t columns) { return generate(outputs, inputs, columns); });
                       });
                 }};
  }

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    const Product& product = products_[panel.outputs.size()][inputs][block.box[kWidth].size()];
    std::array<Prefetch, kPrefetchStreams> streams;
    for (int i = 0; i < kPrefetchStreams; ++i) {
      const int64_t steps = product.steps * rows_ * volume(taps_) / joined_;
      streams[i] = {block.upcoming[i].data(), prefetch_pace(std::ssize(block.upcoming[i]), steps)};
    }
    ReduceArguments call{.weights = block.gradient,
                         .taps = table_.in(block.scratch),
                         .resume = block.is_first ? 0 : 1};
    for (int64_t index = 0; index < volume(taps_); index += joined_) {
      const Point tap = unravel(index, taps_);
      if (tap[kWidth] == 0) call.tap_count = list_rows(block, tap);
      call.input = block.input;
      for (int i = 0; i < kAxes; ++i) call.input += input_.tap_offset(i, tap[i]);
      call.partial = piece + index * depth_ * panel.width;
      const int64_t steps = product.steps * call.tap_count;
      call.prefetch = {streams[0].take(steps), streams[1].take(steps)};
      product.kernel(call);
    }
  }

 private:
  struct Product {
    ReduceKernel kernel;
    int64_t steps;  // Of prefetching, for each row.
  };

  // Those in which the tap does not fall on padding.
  int64_t list_rows(const Block& block, const Point& tap) const {
    Box rows = at_origin(block.box);
    for (int i = 0; i < kWidth; ++i) {
      const Axis& axis = input_.axes[i];
      rows[i] = steps_inside(axis.source(block.box[i].begin, tap[i]), axis.stride, rows[i].end,
                             axis.input);
    }
    Tap* const table = table_.in(block.scratch);
    int64_t count = 0;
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
  int64_t rows_;
  Slot<Tap> table_;
  BySize<BySize<BySize<Product>>> products_;  // By outputs, inputs and columns.
};

// For each row of the block, one call that adds to all the taps.
class WindowSums final : public DirectSums {
 public:
  WindowSums(const Problem& problem, const Panels& panels, const GradientPlan& plan,
             const InputLayout& input, const Strides& gradient, const Target& target,
             ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        depth_(problem.depth()),
        block_sum_(layout.add<float>(depth_ * panels.widest())),
        by_outputs_(panels.run, panels.size,
                    [&](int64_t outputs) {
                      const int64_t width = panels.width_of(outputs);
                      Kernels kernels{TapTable(problem, panels, input, width, kHuge),
                                      {},
                                      generate_row_sum(target, depth_ * width)};
                      const auto generate = [&](int64_t columns) {
                        const Window window = window_of(problem, panels, input,
                                                        kernels.taps.rows()[0], outputs, columns);
                        return generate_window_gradient(target, window, gradient.pixel[kWidth]);
                      };
                      kernels.by_columns = {problem.axes[kWidth].output, plan.order.block[kWidth],
                                            generate};
                      return kernels;
                    }),
        selected_taps_(layout.add<Tap>(by_outputs_[panels.size].taps.size())) {}

  void add(const Block& block, const Panel& panel, int64_t /*inputs*/,
           float* piece) const override {
    const Kernels& kernels = by_outputs_[panel.outputs.size()];
    const ReduceKernel& kernel = kernels.by_columns[block.box[kWidth].size()];
    float* const sum = block.is_first ? piece : block_sum_.in(block.scratch);
    std::fill_n(sum, depth_ * panel.width, 0.F);
    for_each_row(at_origin(block.box), kEveryRow, [&](const Point& row) {
      Point position = corner_of(block.box);
      for (int i = 0; i < kWidth; ++i) position[i] += row[i];
      const std::span<const Tap> taps =
          kernels.taps.select({0, kernels.taps.size()}, position, {true, true, true, false},
                              selected_taps_.in(block.scratch));
      float* const gradient = block.gradient + gradient_.offset(row, 0);
      kernel(
          {block.input + input_.output_offset(row), sum, taps.data(), std::ssize(taps), &gradient});
    });
    if (!block.is_first) kernels.add({sum, 1, 0, piece});
  }

 private:
  struct Kernels {
    TapTable taps;
    BySize<ReduceKernel> by_columns;
    RowSum add;
  };

  InputLayout input_;
  Strides gradient_;
  int64_t depth_;
  Slot<float> block_sum_;
  BySize<Kernels> by_outputs_;
  Slot<Tap> selected_taps_;
};

}  // namespace

std::unique_ptr<DirectSums> DirectSums::make(const Problem& problem, const Panels& panels,
                                             const GradientPlan& plan, const InputLayout& input,
                                             const Strides& gradient, const Cpu& cpu,
                                             ScratchLayout& layout) {
  if (panels.reduction == Reduction::window) {
    return std::make_unique<WindowSums>(problem, panels, plan, input, gradient, cpu.target, layout);
  }
  return std::make_unique<GemmSums>(problem, panels, plan, input, gradient, cpu.target, layout);
}

}  // namespace tilefold::impl::conv

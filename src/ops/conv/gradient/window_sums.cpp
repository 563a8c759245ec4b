// Sums the direct weight gradient of narrow groups with the window kernel's adjoint. For each row
// of the block, one call adds to all the taps.
#include "kernels/common/row_sum.hpp"
#include "ops/conv/direct/tap_table.hpp"
#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/kind.hpp"
#include "ops/conv/kinds/window.hpp"

namespace tilefold::impl::conv {
namespace {

class WindowSums final : public DirectSums {
 public:
  WindowSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
             const InputLayout& input, const Strides& gradient, const Cpu& cpu,
             ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        depth_(problem.depth()),
        rows_(row_count(scheme)),
        block_sum_(layout.add<float>(depth_ * panels.widest())) {
    const UpcomingBytes upcoming = upcoming_bytes(problem, panels, scheme, input, cpu);
    const auto product = [&](const TapTable& taps, int64_t outputs, int64_t columns) {
      const Window window =
          window_of(problem, panels, input,
                    input.tap_row({0, columns}, 0, taps.phases()[0].row_taps), outputs, columns);
      const int64_t steps = window_prefetch_steps(cpu.target, window);
      const PrefetchPaces paces = upcoming.paces(steps * taps.size() * rows_ * scheme.panels);
      return RowProduct{
          generate_window_gradient(cpu.target, window, paces,
                                   {.column = gradient.pixel[kWidth], .type = gradient.type}),
          steps};
    };
    const auto kernels = [&](int64_t outputs) {
      const int64_t width = panels.width_of(outputs);
      TapTable taps(problem, panels, input, width, panels.group_words, kHuge);
      BySize<RowProduct> by_columns(
          problem.axes[kWidth].output, scheme.order.block[kWidth],
          [&](int64_t columns) { return product(taps, outputs, columns); });
      return Kernels{std::move(taps), std::move(by_columns),
                     generate_row_sum(cpu.target, depth_ * width)};
    };
    by_outputs_ = {panels.run, panels.size, kernels};
    selected_taps_ = layout.add<Tap>(by_outputs_[panels.size].taps.size());
  }

  static double block_cycles(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input,
                             double /*pixels*/, const Cpu& cpu) {
    const double depth = real(problem.depth());
    const double adding = 3 * cpu.cycles_for(depth * real(panels.total_width()));
    return real(row_count(scheme)) * reduction_cycles(panels, 1, input.block[kWidth], depth, cpu) +
           adding;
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
      product.kernel({.input = input_.output_strides().at(block.input, row),
                      .weights = as_words(sum),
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

const GradientKind kWindowGradient{.sums_by_rows = true,
                                   .least_slice_pixels = 256,
                                   .block_cycles = WindowSums::block_cycles,
                                   .make_sums = make_sums_of<WindowSums>};

}  // namespace tilefold::impl::conv

// Sums the direct weight gradient of narrow groups with the window kernel's adjoint. One call adds
// a few rows of the block to a few rows of taps.
#include "kernels/common/row_sum.hpp"
#include "kernels/reduce/window_gradient.hpp"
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
      const int64_t row_taps = taps.phases()[0].row_taps;
      const Window window = window_of(problem, panels, input,
                                      input.tap_row({0, columns}, 0, row_taps), outputs, columns);
      Products products{{}, window_prefetch_steps(cpu.target, window)};
      const PrefetchPaces paces =
          upcoming.paces(products.steps * taps.size() * rows_ * scheme.panels);
      WindowRows rows{input.output_stride(kHeight) * size_of(input.strides.type),
                      {gradient.pixel[kHeight], gradient.pixel[kWidth], 1, gradient.type}};
      if (taps.size() > 1) rows.tap_step = step_between(taps[0], taps[1]);
      const int64_t most =
          std::clamp<int64_t>(kMostTerms / (row_taps * problem.group_inputs), 1, kMostTapRows);
      for (; rows.tap_rows <= std::min(most, problem.axes[kHeight].taps); ++rows.tap_rows) {
        products.by_tap_rows.push_back(generate_window_gradient(cpu.target, window, rows, paces));
      }
      return products;
    };
    const auto kernels = [&](int64_t outputs) {
      const int64_t width = panels.width_of(outputs);
      TapTable taps(problem, panels, input, width, panels.group_words, kHuge);
      BySize<Products> by_columns(problem.axes[kWidth].output, scheme.order.block[kWidth],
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
    const double sums = cpu.cycles_for(depth * real(panels.total_width()));
    // Each register tile loads and stores the sums, once for all the rows of a call.
    const int64_t rows = input.block[kHeight];
    const int64_t tiles = row_count(scheme) / rows * ceil_div(rows, kMostRows) *
                          ceil_div(input.block[kWidth], panels.tile_pixels(cpu));
    return real(row_count(scheme)) * reduction_cycles(panels, 1, input.block[kWidth], depth, cpu) +
           real(3 + 2 * tiles) * sums;
  }

  void add(const Block& block, const Panel& panel, int64_t /*inputs*/,
           float* piece) const override {
    const Kernels& kernels = by_outputs_[panel.outputs.size()];
    const Products& products = kernels.by_columns[block.box[kWidth].size()];
    Prefetches streams = block.upcoming.over(products.steps * rows_ * kernels.taps.size());
    float* const sum = block.is_first ? piece : block_sum_.in(block.scratch);
    std::fill_n(sum, depth_ * panel.width, 0.F);
    for_each_row(at_origin(block.box), kEverySheet, [&](Point row) {
      for (int64_t count = 0; row[kHeight] < block.box[kHeight].size(); row[kHeight] += count) {
        Point position = corner_of(block.box);
        for (int i = 0; i < kWidth; ++i) position[i] += row[i];
        count = rows_alike({position[kHeight], block.box[kHeight].end});
        std::span<const Tap> taps =
            kernels.taps.select({0, kernels.taps.size()}, position, {true, true, true, false},
                                selected_taps_.in(block.scratch));
        void* const gradient = gradient_.at(block.gradient, row);
        while (!taps.empty()) {
          const size_t taken = evenly_spaced(taps, kernels.taps, products.by_tap_rows.size());
          products.by_tap_rows[taken - 1](
              {.input = moved(input_.output_strides().at(block.input, row), taps[0].input),
               .weights = as_words(sum + taps[0].weights / kFloatBytes),
               .tap_count = count,
               .tensors = &gradient,
               .prefetch = take_steps(streams, products.steps * count * int64_t(taken))});
          taps = taps.subspan(taken);
        }
      }
    });
    if (!block.is_first) kernels.add({sum, 1, 0, piece});
  }

 private:
  // More rows of pixels in a call would be too many streams for the cache to follow.
  static constexpr int64_t kMostRows = 2;

  // These bound the rows of taps that a kernel unrolls, and their products for each pixel.
  static constexpr int64_t kMostTapRows = 7;
  static constexpr int64_t kMostTerms = 64;

  struct Products {
    std::vector<ReduceKernel> by_tap_rows;  // The first takes one row of taps.
    int64_t steps;
  };

  struct Kernels {
    TapTable taps;
    BySize<Products> by_columns;
    RowSum add;
  };

  static Tap step_between(const Tap& from, const Tap& to) {
    return {to.input - from.input, to.weights - from.weights};
  }

  // Gives how many of the first entries, up to `most`, are as far apart as the table's first two.
  static size_t evenly_spaced(std::span<const Tap> entries, const TapTable& table, size_t most) {
    size_t count = 1;
    for (; count < std::min(entries.size(), most); ++count) {
      const Tap step = step_between(entries[count - 1], entries[count]);
      const Tap usual = step_between(table[0], table[1]);
      if (step.input != usual.input || step.weights != usual.weights) break;
    }
    return count;
  }

  // Gives how many of these rows a call takes. They must meet the same padding.
  int64_t rows_alike(Range rows) const {
    const Axis& height = input_.axes[kHeight];
    int64_t count = 1;
    while (count < std::min(rows.size(), kMostRows) &&
           height.taps_inside(rows.begin + count) == height.taps_inside(rows.begin)) {
      ++count;
    }
    return count;
  }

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

// Sums a direct weight gradient with the GEMM, in f32. For each stack of taps, the GEMM's rows are
// those taps, its columns are the inputs, and its table has an entry for each row of the block.
#include "kernels/reduce/gemm.hpp"
#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/kind.hpp"
#include "ops/conv/sparse/gradient.hpp"

namespace tilefold::impl::conv {
namespace {

// A few inputs leave the GEMM's register tile empty, so it takes several taps at once: as its
// columns if they follow each other in memory, and as its rows along an axis.
struct TapStack {
  TapStack(const Problem& problem, const Panels& panels, const InputLayout& input, int64_t inputs,
           const Cpu& cpu)
      : joined(input.skips_columns ? 1 : input.joined_taps(inputs)),
        axis(joined == problem.axes[kWidth].taps ? kHeight : kWidth) {
    const int64_t columns = inputs * joined;
    const bool skips_rows = axis == kHeight && input.in_place && problem.axes[axis].is_padded();
    if (skips_rows || input.skips_columns || inputs < problem.group_inputs ||
        columns > gemm_tile_pixels(cpu, panels.size)) {
      return;
    }
    taps = even_block(problem.axes[axis].taps, gemm_most_columns(cpu, panels.size) / columns);
  }

  int64_t joined;
  int axis;
  int64_t taps = 1;
};

// The GEMM walks down a few channels of a block, which is slow where that passes many more pages
// than the first TLB holds. Scratch is on huge pages.
double paging_factor(const InputLayout& input) {
  constexpr double kPageBytes = 4096;
  const double pages_a_pixel =
      std::min(1.0, bytes(real(std::abs(input.output_stride(kWidth)))) / kPageBytes);
  const double overflow = std::clamp(pages_a_pixel * real(volume(input.block)) / 100 - 1, 0.0, 1.0);
  return input.in_place ? 1 + 0.2 * overflow * pages_a_pixel : 1;
}

class GemmSums final : public DirectSums {
 public:
  GemmSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
           const InputLayout& input, const Strides& gradient, const Cpu& cpu, ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        depth_(scheme.inputs),
        stack_(problem, panels, input, depth_, cpu),
        rows_(row_count(scheme)),
        table_(layout.add<Tap>(rows_)) {
    const Point& block = scheme.order.block;
    const auto generate = [&](int64_t outputs, int64_t inputs, int64_t taps, int64_t columns) {
      const Gemm gemm{.rows = static_cast<int>(taps),
                      .columns = inputs * stack_.joined,
                      .channels = static_cast<int>(outputs),
                      .depth = columns,
                      .row_stride = input.tap_offset(stack_.axis, 1),
                      .column_stride = 1,
                      .depth_stride = input.output_stride(kWidth),
                      .entry_stride = block[kHeight] > 1
                                          ? std::optional(input.output_stride(kHeight))
                                          : std::nullopt,
                      .weight_stride = gradient.pixel[kWidth],
                      .ending = Ending::partial,
                      .weights_stay_in_l1 = fits_l1(volume(block), panels.widest(), cpu) &&
                                            !crowds_l1(gradient.pixel[kWidth], panels.widest()),
                      .unsigns_zeros = may_skip_zeros_in_gradient(problem)};
      const int64_t steps = gemm_prefetch_steps(cpu, gemm);
      const PrefetchPaces paces = upcoming_bytes(problem, panels, scheme, input, cpu)
                                      .paces(steps * rows_ * calls() * scheme.panels);
      return RowProduct{generate_gemm(cpu, gemm, paces), steps};
    };
    const auto by_taps = [&](int64_t outputs, int64_t inputs) {
      return ByTaps(taps_[stack_.axis], stack_.taps, [&](int64_t taps) {
        return by_summed_columns(
            input, [&](int64_t columns) { return generate(outputs, inputs, taps, columns); });
      });
    };
    products_ = {panels.run, panels.size, [&](int64_t outputs) {
                   return BySize<ByTaps>(problem.group_inputs, depth_,
                                         [&](int64_t inputs) { return by_taps(outputs, inputs); });
                 }};
  }

  static double block_cycles(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input, double pixels,
                             const Cpu& cpu) {
    const TapStack stack(problem, panels, input, scheme.inputs, cpu);
    const int64_t taps = stack.joined * stack.taps;
    const double calls = real(volume(problem.along_axes(&Axis::taps)) / stack.joined);
    return std::ceil(calls / real(stack.taps)) * (1 + real(row_count(scheme)) / pixels) *
           paging_factor(input) *
           outer_products(panels, problem.group_inputs * taps, scheme.inputs * taps,
                          pixels * share_summed(problem, input), cpu);
  }

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    const ByTaps& by_taps = products_[panel.outputs.size()][inputs];
    const int64_t all_columns = block.box[kWidth].size();
    Prefetches streams =
        block.upcoming.over(by_taps[stack_.taps][all_columns].steps * rows_ * calls());
    ReduceArguments call{.taps = table_.in(block.scratch), .resume = block.is_first ? 0 : 1};
    int64_t rows = 0;
    for (int64_t index = 0, taps = 0; index < volume(taps_); index += stack_.joined * taps) {
      const Point tap = unravel(index, taps_);
      taps = std::min(stack_.taps, taps_[stack_.axis] - tap[stack_.axis]);
      if (tap[kWidth] == 0) rows = list_rows(block, tap);
      const Range columns = summed_columns(input_, block.box[kWidth], tap[kWidth]);
      const RowProduct& product = by_taps[taps][columns.size() > 0 ? columns.size() : all_columns];
      call.tap_count = columns.size() > 0 ? rows : 0;
      call.input = moved(block.input, input_offset(input_, tap, columns.begin) * kFloatBytes);
      call.weights =
          static_cast<const Word*>(block.gradient) + columns.begin * gradient_.pixel[kWidth];
      call.partial = piece + index * depth_ * panel.width;
      call.prefetch = take_steps(streams, product.steps * call.tap_count);
      product.kernel(call);
    }
  }

 private:
  using ByTaps = BySize<BySize<RowProduct>>;  // The inner one is by columns.

  int64_t calls() const { return ceil_div(volume(taps_), stack_.joined * stack_.taps); }

  int64_t list_rows(const Block& block, const Point& tap) const {
    Box rows = rows_inside(input_, block.box, tap);
    if (stack_.axis == kHeight && stack_.taps > 1) rows[kHeight] = {0, block.box[kHeight].size()};
    return list_rows_of(rows, input_.output_strides(), gradient_, table_.in(block.scratch));
  }

  InputLayout input_;
  Strides gradient_;
  Point taps_;
  int64_t depth_;
  TapStack stack_;
  int64_t rows_;
  Slot<Tap> table_;
  BySize<BySize<ByTaps>> products_;  // They are by outputs and then by inputs.
};

}  // namespace

const GradientKind kGemmGradient{.splits_inputs = true,
                                 .stages_crowded_input = true,
                                 .walks_pixels = true,
                                 .block_cycles = GemmSums::block_cycles,
                                 .make_sums = make_sums_of<GemmSums>};

}  // namespace tilefold::impl::conv

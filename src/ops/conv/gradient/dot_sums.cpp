// Sums the direct weight gradient of a layer with few outputs. It is the GEMM with its operands
// exchanged: the outputs are its columns, and the inputs are in its lanes.
#include "kernels/reduce/gemm.hpp"
#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/kind.hpp"

namespace tilefold::impl::conv {
namespace {

// Gives the inputs that one call takes.
int64_t inputs_in_lanes(const Panels& panels, const Target& target) {
  const int64_t most = std::min<int64_t>(8, (target.registers - kEpilogueRegisters) / panels.size);
  return even_block(ceil_div(panels.group_inputs, target.lanes), most) * target.lanes;
}

class DotSums final : public DirectSums {
 public:
  DotSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
          const InputLayout& input, const Strides& gradient, const Cpu& cpu, ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        at_once_(inputs_in_lanes(panels, cpu.target)),
        table_(layout.add<Tap>(row_count(scheme))),
        by_inputs_(problem.group_inputs, at_once_, [&](int64_t inputs) {
          return by_summed_columns(input, [&](int64_t columns) {
            const Gemm gemm{.columns = panels.size,
                            .channels = static_cast<int>(inputs),
                            .depth = columns,
                            .column_stride = 1,
                            .depth_stride = gradient.pixel[kWidth],
                            .weight_stride = input.output_stride(kWidth),
                            .partial_stride = problem.group_inputs,
                            .ending = Ending::partial,
                            .weights_stay_in_l1 = true};
            return RowProduct{generate_gemm(cpu, gemm, {}), 0};
          });
        }) {}

  static double block_cycles(const Problem& problem, const Panels& panels,
                             const GradientScheme& /*scheme*/, const InputLayout& input,
                             double pixels, const Cpu& cpu) {
    const double inside = share_summed(problem, input);
    const auto of_call = [&](int64_t inputs) {
      const double sums =
          real(ceil_div(inputs, panels.lanes) * panels.size * cpu.tuning.vector_cycles);
      return pixels * inside * std::max(sums, kFmaLatency) + 2 * sums + cpu.costs().call;
    };
    return real(volume(problem.along_axes(&Axis::taps)) * problem.groups) *
           over_blocks(problem.group_inputs, inputs_in_lanes(panels, cpu.target), of_call);
  }

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    Tap* const table = table_.in(block.scratch);
    ReduceArguments call{.taps = table, .resume = block.is_first ? 0 : 1};
    int64_t rows = 0;
    for (int64_t index = 0; index < volume(taps_); ++index) {
      const Point tap = unravel(index, taps_);
      if (tap[kWidth] == 0) {
        rows = list_rows_of(rows_inside(input_, block.box, tap), gradient_, input_.output_strides(),
                            table);
      }
      const Range columns = summed_columns(input_, block.box[kWidth], tap[kWidth]);
      call.tap_count = columns.size() > 0 ? rows : 0;
      call.input = gradient_.at(block.gradient, {0, 0, 0, columns.begin});
      const int64_t depth = columns.size() > 0 ? columns.size() : block.box[kWidth].size();
      for (int64_t first = 0; first < inputs; first += at_once_) {
        call.weights = static_cast<const Word*>(block.input) +
                       (input_offset(input_, tap, columns.begin) + first);
        call.partial = piece + index * inputs * panel.width + first;
        by_inputs_[std::min(at_once_, inputs - first)][depth].kernel(call);
      }
    }
  }

 private:
  InputLayout input_;
  Strides gradient_;
  Point taps_;
  int64_t at_once_;
  Slot<Tap> table_;
  BySize<BySize<RowProduct>> by_inputs_;  // The inner one is by columns.
};

}  // namespace

const GradientKind kDotGradient{
    .prefetches = false, .block_cycles = DotSums::block_cycles, .make_sums = make_sums_of<DotSums>};

}  // namespace tilefold::impl::conv

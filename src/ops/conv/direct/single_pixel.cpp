// The plan for a large linear layer on one sample. That uses each weight once, and so only waits
// for memory. After a ReLU most of its inputs are 0, and their weights need not be read.
#include <cstring>

#include "kernels/common/finish.hpp"
#include "kernels/reduce/gemm.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/sum_cut.hpp"
#include "ops/conv/outputs.hpp"
#include "ops/conv/plan.hpp"
#include "ops/core/block_totals.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr Box kOnlyPixel{{{0, 1}, {0, 1}, {0, 1}, {0, 1}}};

class SinglePixelPlan final : public ConvPlan {
 public:
  SinglePixelPlan(const Problem& problem, int workers, const Cpu& cpu)
      : ConvPlan(workers),
        panels_(problem, cpu),
        input_(problem, panels_, {}, problem.group_inputs, cpu.target, scratch_.each),
        output_(problem, output_blocks(problem, panels_, kEveryRow), cpu.target, scratch_.each),
        taps_(scratch_.each.add<Tap>(problem.group_inputs + kTapsAhead)),
        part_taps_(SumCut(problem, panels_).part_words),
        part_(scratch_.each.add<float>(panels_.widest())),
        totals_(panels_.widest(), cpu.target, scratch_.each),
        by_channels_(panels_.run, panels_.size, [&](int64_t channels) {
          const Gemm gemm{.channels = static_cast<int>(channels),
                          .weights_stay_in_l1 = true,
                          .has_scattered_taps = true};
          return Kernels{generate_gemm(cpu, gemm, {}, {{}, {Epilogue::Access{}}}),
                         generate_finish(cpu.target, {channels}, output_.epilogue(kHeight))};
        }) {}

 private:
  struct Kernels {
    ReduceKernel add;
    Finish finish;
  };

  void convolve(const Pointers& pointers, const Team& team, std::byte* shared) const override {
    team.run(panels_.count(), [&](int worker, Team::Tasks tasks) {
      std::byte* const scratch = scratch_.of_worker(worker, shared);
      const Range inputs{0, panels_.group_inputs};
      input_.fill(pointers, kOnlyPixel, inputs, scratch);
      const void* const input = input_.origin(pointers.input, kOnlyPixel, inputs, scratch);
      TensorPointers tensors;
      int64_t listed_width = 0;
      int64_t taps = 0;
      for (int64_t task = 0; tasks.take(task);) {
        const Panel panel = panels_[task];
        if (panel.width != listed_width) taps = list_inputs(input, panel.width, scratch);
        listed_width = panel.width;
        const float* const sums =
            add_up(input, pointers.weights + panel.column * inputs.size(), panel, taps, scratch);
        const ConvBlock block{kOnlyPixel, panel.outputs, pointers, scratch};
        output_.open(block);
        output_.locate(block, {}, tensors);
        by_channels_[panel.outputs.size()].finish({sums, tensors.data(), 1, 1});
        output_.close(block);
        if (pointers.tally != nullptr) pointers.tally->add(block, kEveryRow);
      }
    });
  }

  // Gives the sums over the listed taps.
  const float* add_up(const void* input, const Word* weights, const Panel& panel, int64_t taps,
                      std::byte* scratch) const {
    void* const part = part_.in(scratch);
    for (int64_t first = 0;; first += part_taps_) {
      by_channels_[panel.outputs.size()].add({.input = input,
                                              .weights = weights,
                                              .taps = taps_.in(scratch) + first,
                                              .tap_count = std::min(part_taps_, taps - first),
                                              .tensors = &part});
      const float* totals = totals_.add(part_.in(scratch), {0, panel.width}, first == 0, scratch);
      if (first + part_taps_ >= taps) return totals;
    }
  }

  // Lists a tap for each input that is not 0, and gives their number.
  int64_t list_inputs(const void* input, int64_t width, std::byte* scratch) const {
    Tap* const taps = taps_.in(scratch);
    int64_t count = 0;
    for (int64_t offset = 0; offset < panels_.group_inputs * kFloatBytes; offset += kFloatBytes) {
      uint32_t bits = 0;
      std::memcpy(&bits, moved(input, offset), sizeof bits);
      taps[count] = {offset, offset * width};
      count += bits << 1 != 0 ? 1 : 0;
    }
    std::fill_n(taps + count, kTapsAhead, Tap{});
    return count;
  }

  Panels panels_;
  InputStage input_;
  OutputStage output_;
  Slot<Tap> taps_;
  int64_t part_taps_;
  Slot<float> part_;
  BlockTotals totals_;
  BySize<Kernels> by_channels_;
};

}  // namespace

std::unique_ptr<ConvPlan> make_single_pixel_plan(const Problem& problem, int workers,
                                                 const Cpu& cpu) {
  return std::make_unique<SinglePixelPlan>(problem, workers, cpu);
}

}  // namespace tilefold::impl::conv

// Computes a direct convolution one block and one panel at a time. The direct plan runs it over the
// whole output, and Winograd's over the tiles that it must not compute itself.
#pragma once

#include "ops/conv/direct/row_kernels.hpp"
#include "ops/conv/direct/upcoming.hpp"
#include "ops/conv/outputs.hpp"
#include "ops/core/block_totals.hpp"

namespace tilefold::impl::conv {

class DirectBlocks {
 public:
  DirectBlocks(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
               const Cpu& cpu, const OutputStage& output, ScratchLayout& layout);

  // Stages a block's input. Panels with the same inputs can share it.
  void stage(const Box& box, const Panel& panel, const ConvBlock& output) const {
    input_.fill(output.pointers, box, panel.inputs, output.scratch, skips_padding_);
  }

  const InputLayout& input_layout() const { return input_.layout(); }

  // Gives the place where a staged block's first output finds its first tap.
  const void* input_of(const Box& box, const Panel& panel, const ConvBlock& output) const {
    return input_.origin(output.pointers.input, box, panel.inputs, output.scratch);
  }

  // Computes one panel of `box`, which has been staged and lies within the open `output`. The
  // panel's weights start at `offset` in `weights`.
  void compute(const Box& box, const Panel& panel, std::span<const Word> weights, int64_t offset,
               const ConvBlock& output, const Upcoming& upcoming = {},
               const std::optional<Point>& only_phase = {}) const;

 private:
  struct Work;

  void compute_phase(Work& work, const Phase& phase, Box box) const;
  void compute_words(Work& work, const RowKernels& kernels, const Phase& phase, const Box& box,
                     Range words) const;

  std::array<Axis, kAxes> axes_;
  DirectScheme scheme_;
  const OutputStage& output_;
  InputStage input_;
  std::array<bool, kAxes> skips_padding_{};
  Panels panels_;
  SumCut cut_;
  BySize<BySize<RowKernels>> by_channels_and_words_;
  Slot<float> partial_;
  std::optional<BlockTotals> totals_;  // Only a long sum has totals.
  Slot<Tap> selected_taps_;
  std::optional<ReduceKernel> release_matrices_;
};

}  // namespace tilefold::impl::conv

// Direct convolution of one block and one panel at a time. The direct driver runs it over the whole
// output, and Winograd's over the tiles that it must not compute itself.
#pragma once

#include "kernels/gemm.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/tap_table.hpp"
#include "ops/conv/output_stage.hpp"

namespace tilefold::impl::conv {

class DirectBlocks {
 public:
  DirectBlocks(const Problem& problem, const Panels& panels, const DirectPlan& plan, const Cpu& cpu,
               const OutputStage& output, ScratchLayout& layout);

  // Panels with the same inputs can share this.
  void stage(const Box& box, const Panel& panel, const OutputBlock& output) const {
    input_.fill(output.pointers.input, box, panel.inputs, output.scratch);
  }

  // `box` is a block of the plan that has been staged, and lies within the open `output`.
  // `upcoming` is memory to bring into the cache meanwhile.
  void compute(const Box& box, const Panel& panel, const OutputBlock& output,
               std::span<const std::byte> upcoming = {}) const;

  // The stretch of the input that a box reads, if it reads most of it.
  std::span<const std::byte> dense_input(const float* input, const Box& box) const;

 private:
  struct RowKernel {
    ReduceKernel kernel;
    int64_t prefetch_steps = 0;  // For each tap.
  };

  struct PanelKernels {
    TapTable taps;
    BySize<BySize<RowKernel>> by_columns_and_rows;
  };

  PanelKernels panel_kernels(int64_t channels) const;
  RowKernel gemm_kernel(const TapTable& taps, int64_t channels, int64_t columns,
                        int64_t rows) const;
  RowKernel window_kernel(const TapTable& taps, int64_t channels, int64_t columns) const;

  Problem problem_;
  Panels panels_;
  DirectPlan plan_;
  Cpu cpu_;
  const OutputStage& output_;
  InputStage input_;
  int64_t column_floats_;  // Weights of one output channel.
  std::array<bool, kWidth> skips_padding_{};
  BySize<PanelKernels> by_channels_;
  Slot<float> partial_;
  Slot<Tap> selected_taps_;
};

}  // namespace tilefold::impl::conv

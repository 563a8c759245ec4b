// The kernels with which panels of one size compute a row of a block, or a few short rows.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/window.hpp"
#include "ops/conv/direct/tap_table.hpp"

namespace tilefold::impl::conv {

class RowKernels {
 public:
  RowKernels(const Problem& problem, const Panels& panels, const DirectPlan& plan,
             const InputLayout& input, int64_t channels, const Epilogue& epilogue, const Cpu& cpu);

  const TapTable& taps() const { return taps_; }
  int64_t weight_floats() const { return weight_floats_; }

  // Of one call, for each entry of the table.
  int64_t prefetch_steps(int64_t columns) const { return prefetch_steps_[columns]; }

  const BySize<ReduceKernel>& by_rows(const Phase& phase, int64_t columns) const {
    return kernels_[phase.row][columns];
  }

 private:
  TapTable taps_;
  int64_t weight_floats_;

  BySize<int64_t> prefetch_steps_;
  std::vector<BySize<BySize<ReduceKernel>>> kernels_;  // For each of the table's rows.
};

Window window_of(const Problem& problem, const Panels& panels, const InputLayout& input,
                 const TapRow& row, int64_t channels, int64_t columns);

}  // namespace tilefold::impl::conv

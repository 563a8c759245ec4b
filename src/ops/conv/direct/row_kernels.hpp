// Holds the kernels with which panels of one size compute a row of a block, or a few short rows.
#pragma once

#include "kernels/common/finish.hpp"
#include "ops/conv/direct/tap_table.hpp"

namespace tilefold::impl::conv {

class RowKernels {
 public:
  // The kernels for the blocks and phases that have this many columns and this row of taps.
  struct Form {
    int64_t columns;
    TapRow row;
    int64_t prefetch_steps;  // The steps that one call makes for each entry of the table.
    BySize<ReduceKernel> by_rows;

    // The kernels of a long sum store each part as it is, and this one finishes their total.
    Finish finish{};
  };

  // The kernels take `words` of each tap, as the SumCut has them.
  RowKernels(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
             const InputLayout& input, int64_t channels, int64_t words, const Epilogue& epilogue,
             const Cpu& cpu);

  const TapTable& taps() const { return taps_; }
  int64_t weight_words() const { return weight_words_; }

  const Form& form(const InputLayout& input, const Phase& phase, Range columns) const {
    return *find(columns.size(), input.tap_row(columns, phase.first_tap, phase.row_taps));
  }

 private:
  const Form* find(int64_t columns, const TapRow& row) const;

  TapTable taps_;
  int64_t weight_words_;
  std::vector<Form> forms_;
};

}  // namespace tilefold::impl::conv

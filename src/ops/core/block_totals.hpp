// BlockTotals adds up very long sums from the partial sums of their blocks, and compensates for the
// rounding. In a single f32 accumulator, the error would grow with a sum's length.
#pragma once

#include "kernels/common/compensated_sum.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl {

class BlockTotals {
 public:
  // It has room for `floats` sums, and takes twice that much scratch.
  BlockTotals(int64_t floats, const Target& target, ScratchLayout& layout)
      : lanes_(target.lanes),
        totals_(layout.add<float>(floats)),
        excesses_(layout.add<float>(floats)),
        add_(generate_compensated_sum(target)) {}

  // Adds one block's sums to the totals at `places`, and gives a pointer to those totals. It reads
  // and writes whole vectors, even past the end of `places`.
  float* add(const float* sums, Range places, bool is_first, std::byte* scratch) const {
    float* const totals = totals_.in(scratch) + places.begin;
    float* const excesses = excesses_.in(scratch) + places.begin;
    const int64_t vectors = ceil_div(places.size(), lanes_);
    if (is_first) {
      std::fill_n(totals, vectors * lanes_, 0.F);
      std::fill_n(excesses, vectors * lanes_, 0.F);
    }
    add_({sums, totals, excesses, vectors});
    return totals;
  }

 private:
  int64_t lanes_;
  Slot<float> totals_;
  Slot<float> excesses_;
  CompensatedSum add_;
};

}  // namespace tilefold::impl

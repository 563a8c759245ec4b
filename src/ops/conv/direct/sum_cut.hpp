// Says where a long direct sum is cut into parts, each of which starts from 0. The cuts fix the
// results' bits, so they follow from the weights' shape alone, and never from a plan.
#pragma once

#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/weights/panels.hpp"

namespace tilefold::impl::conv {

// A GEMM may take a row of taps in one step if it has no more words than this.
constexpr int64_t kMostRowWords = 2048;

struct SumCut {
  SumCut(const Problem& problem, const Panels& panels) : tap_words(panels.group_words) {
    // Even if all terms are equal, which is the worst case, one accumulator errs by about 1e-8 for
    // each. The dot kernel and the matrices add a vector of terms in one step.
    constexpr int64_t kLongSum = 2048;
    constexpr int64_t kPart = 512;
    const int64_t at_once = panels.kind->adds_vectors ? panels.lanes : 1;
    int64_t words = panels.group_words;
    for (const Axis& axis : problem.axes) words = capped_product(words, axis.taps_in_phase());
    is_long = !problem.is_int8() && words > kLongSum * at_once;
    if (!is_long) return;
    part_words = kPart * at_once;
    const int64_t row_taps = problem.axes[kWidth].taps_in_phase();
    const bool unrolls = panels.kind->unrolls_taps;
    keeps_rows = unrolls ? row_taps <= kMostUnrolledTaps
                         : row_taps * panels.group_words <= kMostRowWords * at_once;
    if (keeps_rows && !unrolls) return;
    const int64_t unit = panels.step;
    const int64_t most = part_words / (keeps_rows ? row_taps : 1) / unit;
    tap_words = std::min(tap_words, even_block(ceil_div(tap_words, unit), most) * unit);
  }

  // Gives the taps in a part that has these words of each. A part has as many rows of taps, or else
  // taps, as fit, and one at least.
  int64_t part_taps(int64_t row_taps, int64_t words) const {
    const int64_t uncut = keeps_rows ? row_taps : 1;
    return std::max<int64_t>(part_words / (uncut * words), 1) * uncut;
  }

  bool is_long = false;
  bool keeps_rows = true;  // No cut falls between the taps of a row.
  int64_t part_words = kHuge;
  int64_t tap_words;  // The inputs are cut every so many words.
};

}  // namespace tilefold::impl::conv

// Recognises data that was made by hand. It comes with an expectation of exact results, which
// Winograd's rounding would not meet, so `auto` computes it directly. The tests stop at the first
// evidence to the contrary, which an ordinary filter or tensor gives within a few elements.
#pragma once

#include "base/tensor.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

// Whether some filter is one of these:
//
//   - whole numbers, or 256ths, whose sums are exact;
//   - of one sign, so that sums keep the sign of the data;
//   - masked, with a tap that is 0 for every input, so that outputs do not depend on that tap;
//   - differences, whose taps add up to 0 for every input, so that an offset in the data cancels.
//
// Filters that are 0, or that training has all but erased, do not count. Weights are also made by
// hand if all filters mask the same tap of some input, but not its other taps.
bool are_handmade(const void* weights, const WeightLayout& layout, const Problem& problem);

// Whether both hold only whole numbers or 256ths.
bool are_whole(const Tensor& first, const Tensor& second);

}  // namespace tilefold::impl::conv

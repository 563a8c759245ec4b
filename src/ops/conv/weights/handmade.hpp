// Recognises data that was made by hand. It comes with an expectation of exact results, which
// Winograd's rounding would not meet, so `auto` computes it directly. Both tests stop at the first
// evidence to the contrary, which ordinary data gives within a few elements.
#pragma once

#include "base/tensor.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

// Whether each filter, that is all the weights of one output channel, is one of these:
//
//   - whole numbers, or 256ths, whose sums are exact;
//   - of one sign, so that sums keep the sign of the data;
//   - masked, with a tap that is 0 for every input, so that outputs do not depend on that tap;
//   - differences, whose taps add up to 0 for every input, so that an offset in the data cancels;
//   - so tiny that Winograd's transform of them would underflow.
//
// Filters that are all 0 do not count either way, since they give 0 by any algorithm.
bool are_handmade(const void* weights, const WeightLayout& layout, const Problem& problem);

// Whether both hold only whole numbers or 256ths.
bool are_whole(const Tensor& first, const Tensor& second);

}  // namespace tilefold::impl::conv

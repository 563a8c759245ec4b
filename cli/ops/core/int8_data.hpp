// The values of an int8 convolution, and the scales and zero points of any problem.
#pragma once

#include "cli/ops/core/array.hpp"
#include "cli/ops/core/data.hpp"
#include "cli/ops/core/problem.hpp"
#include "reference/quantization.hpp"

namespace tilefold::cli {

/// The most that an output channel's s8 weights of one sign may add up to, for sums to fit 32 bits.
inline constexpr int64_t kMaxWeightSum = INT32_MAX / 255;

/// Inputs over the type's whole range. The first quarter of the pixels is all 255, or all -128.
Array::Draw int8_input(const Problem& problem);

/// With Values::integers, weights take the whole range: some output channels are all -128, some all
/// 127, and some so sparse that 8 bits hold their sums. With Values::reals, they are small enough
/// that oneDNN sums them exactly too.
Array::Draw int8_weights(const Problem& problem, Values values);

/// The problem's scales and zero points. If the weights' scales go by channel, they bring each
/// channel's results into range.
PerTensor<Quantizer> draw_quantizers(const Problem& problem, const Array& weights);

}  // namespace tilefold::cli

// Decides whether a call flushes denormal numbers to 0.
//
// Flushing keeps the denormal weights of dead channels from costing a hundredfold on some CPUs. But
// a sum whose products are all tiny passes through denormals, and flushing would cost it digits.
// Both functions read only a sample of pixels, whose places follow from the shape alone.
#pragma once

#include <functional>
#include <span>

#include "base/float_mode.hpp"
#include "base/tensor.hpp"
#include "ops/core/pixels.hpp"

namespace tilefold::impl {

// Gives the largest magnitude in the sample. Gives 1 if the sample has a value of ordinary size, or
// only zeros.
float size_of_factor(const Tensor& tensor);

// Keeps denormals if the sample has a pixel that is not 0 but whose channels, times `factor`, are
// all tiny.
Denormals denormals_for(const Tensor& data, float factor = 1);

// Does the same for data that is not in memory. `read` gives the values of the first few of a
// pixel's channels that are `left`.
using ReadChannels = std::function<std::span<const float>(const Point& pixel, Range left)>;
Denormals denormals_for(const Shape& shape, const ReadChannels& read, float factor);

// A weight gradient sums over all pixels, so a few tiny pixels do not matter to it. This keeps
// denormals only if the largest products are tiny.
Denormals denormals_for_gradient(const Tensor& input, const Tensor& grad_output);

}  // namespace tilefold::impl

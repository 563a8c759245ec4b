// Decides whether a call flushes denormal numbers to 0.
//
// Flushing keeps the denormal weights of dead channels from costing a hundredfold on some CPUs. But
// a sum whose products are all tiny passes through denormals, and flushing would cost it digits.
// Its functions read only a sample of pixels, whose places follow from the shape alone.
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

// The next few are its parts, for data that is not all in memory. Pixel i of a sample lies at
// scattered_point(i, extents).
constexpr int64_t kMostSampledPixels = 128;
constexpr int64_t kEnoughOrdinaryPixels = 12;
int64_t sampled_pixels(const Point& extents);

// `read` gives the values of the first few of a pixel's channels that are `left`.
enum class PixelSize : uint8_t { zero, tiny, ordinary };
using ReadChannels = std::function<std::span<const float>(Range left)>;
PixelSize size_of_pixel(int64_t channels, const ReadChannels& read, float factor);
PixelSize size_of_pixel(const Tensor& data, const Point& pixel, float factor);

// It asks size_of_nth(i) for only the first few pixels that are not 0.
template <class SizeOfNth>
Denormals judge_sample(const Point& extents, const SizeOfNth& size_of_nth) {
  const int64_t count = sampled_pixels(extents);
  for (int64_t i = 0, ordinary_left = kEnoughOrdinaryPixels; i < count && ordinary_left > 0; ++i) {
    const PixelSize size = size_of_nth(i);
    if (size == PixelSize::tiny) return Denormals::kept;
    if (size == PixelSize::ordinary) --ordinary_left;
  }
  return Denormals::flushed;
}

// A weight gradient sums over all pixels, so a few tiny pixels do not matter to it. This keeps
// denormals only if the largest products are tiny.
Denormals denormals_for_gradient(const Tensor& input, const Tensor& grad_output);

}  // namespace tilefold::impl

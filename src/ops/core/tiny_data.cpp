#include "ops/core/tiny_data.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "ops/core/strides.hpp"

namespace tilefold::impl {
namespace {

constexpr float kTinyProduct = 1e-28F;

// Magnitudes are compared by their bits, which the caller's floating-point mode cannot change.
using Magnitude = uint32_t;

Magnitude magnitude_of(float value) {
  const Magnitude bits = std::bit_cast<Magnitude>(value) & 0x7fffffff;
  return bits < std::bit_cast<Magnitude>(std::numeric_limits<float>::min()) ? 0 : bits;
}

// Gives the largest magnitude among a pixel's channels, or the first that is `enough`.
template <class Read>
Magnitude peak_of(int64_t channels, const Read& read, Magnitude enough) {
  Magnitude peak = 0;
  for (Range left{0, channels}; left.size() > 0 && peak < enough;) {
    for (const float value : read(left)) {
      peak = std::max(peak, magnitude_of(value));
      ++left.begin;
    }
  }
  return peak;
}

bool can_be_tiny(const Tensor& tensor) {
  return tensor.type == Type::f32 || tensor.type == Type::bf16;
}

auto reader_of(const Tensor& tensor, const Point& pixel) {
  return [&tensor, pixel, strides = strides_of(tensor)](Range left) {
    return std::array{read_value(strides.at(tensor.data, pixel, left.begin), tensor.type)};
  };
}

template <class Read>
PixelSize size_as_read(int64_t channels, const Read& read, float factor) {
  // A float's bits are nearly its logarithm, so this is roughly kTinyProduct / factor.
  const Magnitude tiny = magnitude_of(kTinyProduct) + magnitude_of(1) - magnitude_of(factor);
  const Magnitude peak = peak_of(channels, read, tiny);
  if (peak == 0) return PixelSize::zero;
  return peak < tiny ? PixelSize::tiny : PixelSize::ordinary;
}

}  // namespace

int64_t sampled_pixels(const Point& extents) {
  return std::min({kMostSampledPixels, volume(extents), volume(extents) / 8 + 4});
}

PixelSize size_of_pixel(int64_t channels, const ReadChannels& read, float factor) {
  return size_as_read(channels, read, factor);
}

PixelSize size_of_pixel(const Tensor& data, const Point& pixel, float factor) {
  return can_be_tiny(data) ? size_as_read(data.shape[1], reader_of(data, pixel), factor)
                           : PixelSize::ordinary;
}

float size_of_factor(const Tensor& tensor) {
  if (!can_be_tiny(tensor)) return 1;
  const Magnitude ordinary = magnitude_of(1e-3F);
  const Point extents = pixels_of(tensor.shape);
  Magnitude largest = 0;
  for (int64_t i = 0; i < sampled_pixels(extents) && largest < ordinary; ++i) {
    const auto read = reader_of(tensor, scattered_point(i, extents));
    largest = std::max(largest, peak_of(tensor.shape[1], read, ordinary));
  }
  return largest == 0 || largest >= ordinary ? 1 : std::bit_cast<float>(largest);
}

Denormals denormals_for(const Tensor& data, float factor) {
  if (!can_be_tiny(data)) return Denormals::flushed;
  const Point extents = pixels_of(data.shape);
  return judge_sample(
      extents, [&](int64_t i) { return size_of_pixel(data, scattered_point(i, extents), factor); });
}

Denormals denormals_for_gradient(const Tensor& input, const Tensor& grad_output) {
  const double size = double{size_of_factor(input)} * size_of_factor(grad_output);
  return size < kTinyProduct ? Denormals::kept : Denormals::flushed;
}

}  // namespace tilefold::impl

#include "ops/core/tiny_data.hpp"

#include <algorithm>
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

// Calls visit(peak) for pixels until it gives false. A peak is the largest magnitude among the
// pixel's channels, or the first that is `enough`.
template <class Visit>
void sample_pixels(const Tensor& tensor, Magnitude enough, const Visit& visit) {
  constexpr int64_t kMostPixels = 128;
  if (tensor.type != Type::f32 && tensor.type != Type::bf16) return;  // No other can be tiny.
  const Strides strides = strides_of(tensor);
  const Point extents = pixels_of(tensor.shape);
  const int64_t count = std::min({kMostPixels, volume(extents), volume(extents) / 8 + 4});
  for (int64_t i = 0; i < count; ++i) {
    const void* const pixel = strides.at(tensor.data, scattered_point(i, extents));
    Magnitude peak = 0;
    for (int64_t channel = 0; channel < tensor.shape[1] && peak < enough; ++channel) {
      peak = std::max(peak, magnitude_of(read_value(strides.at(pixel, {}, channel), tensor.type)));
    }
    if (!visit(peak)) return;
  }
}

}  // namespace

float size_of_factor(const Tensor& tensor) {
  const Magnitude ordinary = magnitude_of(1e-3F);
  Magnitude largest = 0;
  sample_pixels(tensor, ordinary, [&](Magnitude peak) {
    largest = std::max(largest, peak);
    return largest < ordinary;
  });
  return largest == 0 || largest >= ordinary ? 1 : std::bit_cast<float>(largest);
}

Denormals denormals_for(const Tensor& data, float factor) {
  // A float's bits are nearly its logarithm, so this is roughly kTinyProduct / factor.
  const Magnitude tiny = magnitude_of(kTinyProduct) + magnitude_of(1) - magnitude_of(factor);
  int ordinary_left = 12;
  bool is_found = false;
  sample_pixels(data, tiny, [&](Magnitude peak) {
    is_found = peak != 0 && peak < tiny;
    return !is_found && (peak == 0 || --ordinary_left > 0);
  });
  return is_found ? Denormals::kept : Denormals::flushed;
}

Denormals denormals_for_gradient(const Tensor& input, const Tensor& grad_output) {
  const double size = double{size_of_factor(input)} * size_of_factor(grad_output);
  return size < kTinyProduct ? Denormals::kept : Denormals::flushed;
}

}  // namespace tilefold::impl

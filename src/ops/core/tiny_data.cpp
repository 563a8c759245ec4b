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

// Calls visit(peak) for pixels until it gives false. A peak is the largest magnitude among the
// pixel's channels, or the first that is `enough`.
template <class Read, class Visit>
void sample_pixels(const Shape& shape, const Read& read, Magnitude enough, const Visit& visit) {
  constexpr int64_t kMostPixels = 128;
  const Point extents = pixels_of(shape);
  const int64_t count = std::min({kMostPixels, volume(extents), volume(extents) / 8 + 4});
  for (int64_t i = 0; i < count; ++i) {
    const Point pixel = scattered_point(i, extents);
    Magnitude peak = 0;
    for (Range left{0, shape[1]}; left.size() > 0 && peak < enough;) {
      for (const float value : read(pixel, left)) {
        peak = std::max(peak, magnitude_of(value));
        ++left.begin;
      }
    }
    if (!visit(peak)) return;
  }
}

bool can_be_tiny(const Tensor& tensor) {
  return tensor.type == Type::f32 || tensor.type == Type::bf16;
}

auto reader_of(const Tensor& tensor) {
  return [&tensor, strides = strides_of(tensor)](const Point& pixel, Range left) {
    return std::array{read_value(strides.at(tensor.data, pixel, left.begin), tensor.type)};
  };
}

template <class Read>
Denormals judge_sample(const Shape& shape, const Read& read, float factor) {
  // A float's bits are nearly its logarithm, so this is roughly kTinyProduct / factor.
  const Magnitude tiny = magnitude_of(kTinyProduct) + magnitude_of(1) - magnitude_of(factor);
  int ordinary_left = 12;
  bool is_found = false;
  sample_pixels(shape, read, tiny, [&](Magnitude peak) {
    is_found = peak != 0 && peak < tiny;
    return !is_found && (peak == 0 || --ordinary_left > 0);
  });
  return is_found ? Denormals::kept : Denormals::flushed;
}

}  // namespace

float size_of_factor(const Tensor& tensor) {
  if (!can_be_tiny(tensor)) return 1;
  const Magnitude ordinary = magnitude_of(1e-3F);
  Magnitude largest = 0;
  sample_pixels(tensor.shape, reader_of(tensor), ordinary, [&](Magnitude peak) {
    largest = std::max(largest, peak);
    return largest < ordinary;
  });
  return largest == 0 || largest >= ordinary ? 1 : std::bit_cast<float>(largest);
}

Denormals denormals_for(const Tensor& data, float factor) {
  return can_be_tiny(data) ? judge_sample(data.shape, reader_of(data), factor) : Denormals::flushed;
}

Denormals denormals_for(const Shape& shape, const ReadChannels& read, float factor) {
  return judge_sample(shape, read, factor);
}

Denormals denormals_for_gradient(const Tensor& input, const Tensor& grad_output) {
  const double size = double{size_of_factor(input)} * size_of_factor(grad_output);
  return size < kTinyProduct ? Denormals::kept : Denormals::flushed;
}

}  // namespace tilefold::impl

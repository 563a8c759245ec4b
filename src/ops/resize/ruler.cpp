#include "ops/resize/ruler.hpp"

#include <algorithm>
#include <cmath>

#include "base/float_mode.hpp"
#include "base/rounding.hpp"

namespace tilefold::impl::resize {
namespace {

float single(auto number) { return static_cast<float>(number); }

}  // namespace

Ruler::Ruler(const Settings& settings, const Shape& input, const Shape& output, int axis)
    : mode_(settings.mode),
      coordinates_(settings.coordinates),
      inputs_(input[axis + 2]),
      outputs_(output[axis + 2]),
      is_small_image_(output.rank == 4 && output[2] + output[3] <= 128) {
  const KernelFloatMode mode;
  const double scale = settings.scales[axis];
  if (coordinates_ == Coordinates::pytorch_corners) {
    scale_ = outputs_ > 1 ? single(inputs_ - 1) / single(outputs_ - 1) : 0;
  } else if (is_pytorchs(coordinates_)) {
    scale_ = scale > 0 ? single(1 / scale) : single(inputs_) / single(outputs_);
  } else {
    scale_ = scale > 0 ? single(scale) : single(outputs_) / single(inputs_);
  }
}

// A long row of few channels spends most of its time here.
[[gnu::flatten]] void Ruler::measure(Range outputs, Sources* sources) const {
  const auto fill = [&](const auto& sources_of) {
    for (int64_t i = outputs.begin; i < outputs.end; ++i) *sources++ = sources_of(i);
  };
  const auto alone = [](int64_t index) { return Sources{{index, index}}; };
  if (mode_ == Mode::linear && is_pytorchs(coordinates_)) {
    fill([&](int64_t output) { return pytorch_linear(output); });
  } else if (mode_ == Mode::linear) {
    fill([&](int64_t output) { return onnx_linear(output); });
  } else if (is_pytorchs(coordinates_)) {
    fill([&](int64_t output) { return alone(pytorch_nearest(output)); });
  } else {
    fill([&](int64_t output) { return alone(onnx_nearest(output)); });
  }
}

int64_t Ruler::index_at(float coordinate) const {
  if (!(coordinate > 0)) return 0;
  return std::min(static_cast<int64_t>(std::min(coordinate, single(kHuge))), inputs_ - 1);
}

int64_t Ruler::pytorch_nearest(int64_t output) const {
  if (coordinates_ == Coordinates::pytorch_exact) {
    if (is_small_image_) return index_at((single(output) + 0.5F) * scale_);
    return index_at(std::max(fused(single(output) + 0.5F, scale_, -0.5F), 0.F) + 0.5F);
  }
  if (is_small_image_ && outputs_ == inputs_) return output;
  if (is_small_image_ && outputs_ == 2 * inputs_) return output / 2;
  return index_at(single(output) * scale_);
}

float Ruler::pytorch_coordinate(int64_t output) const {
  if (coordinates_ == Coordinates::pytorch_corners) return single(output) * scale_;
  const float centre = single(output) + 0.5F;
  return is_small_image_ ? fused(centre, scale_, -0.5F) : centre * scale_ - 0.5F;
}

Sources Ruler::pytorch_linear(int64_t output) const {
  if (outputs_ == inputs_) return {{output, output}};
  const float coordinate = pytorch_coordinate(output);
  const int64_t first = index_at(coordinate);
  const float fraction = std::clamp(coordinate - single(first), 0.F, 1.F);
  return {{first, std::min(first + 1, inputs_ - 1)}, {1 - fraction, fraction}};
}

float Ruler::onnx_coordinate(int64_t output) const {
  const float place = single(output);
  switch (coordinates_) {
    case Coordinates::asymmetric: return place / scale_;
    case Coordinates::tf_half_pixel_for_nn: return (place + 0.5F) / scale_;
    case Coordinates::align_corners:
      return outputs_ > 1 ? place * (single(inputs_) - 1) / (single(outputs_) - 1) : 0;
    case Coordinates::half_pixel_symmetric: {
      const float kept = single(outputs_) / (scale_ * single(inputs_));
      const float shift = single(inputs_) / 2 * (1 - kept);
      return single(shift + (place + 0.5) / scale_ - 0.5);
    }
    default:
      if (coordinates_ == Coordinates::pytorch_half_pixel && outputs_ == 1) return 0;
      return (place + 0.5F) / scale_ - 0.5F;
  }
}

int64_t Ruler::onnx_nearest(int64_t output) const {
  constexpr float kTie = 1e-6F;  // A coordinate this near to a half counts as one.
  if (scale_ == 1) return std::min(output, inputs_ - 1);
  const float coordinate = onnx_coordinate(output);
  const float below = std::floor(coordinate);
  const float past_half = coordinate - below - 0.5F;
  const bool rounds_up = (mode_ == Mode::nearest_ceil && coordinate > below) ||
                         (mode_ == Mode::nearest_half_down && past_half > kTie) ||
                         (mode_ == Mode::nearest_half_up && past_half >= -kTie);
  return index_at(rounds_up ? below + 1 : below);
}

Sources Ruler::onnx_linear(int64_t output) const {
  const float coordinate =
      std::clamp(scale_ == 1 ? single(output) : onnx_coordinate(output), 0.F, single(inputs_ - 1));
  const int64_t first = index_at(coordinate);
  if (first == inputs_ - 1) return {{first, first}, {0.5F, 0.5F}};
  const float fraction = coordinate - single(first);
  return {{first, first + 1}, {1 - fraction, fraction}};
}

}  // namespace tilefold::impl::resize

#include "reference/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilefold::reference {
namespace {

struct ResizedAxis {
  int64_t input;
  int64_t output;
  double scale;  // It is 0 if the output's extent was given.
};

// The two inputs that an output lies between, and the share of the second.
struct Neighbours {
  std::array<int64_t, 2> places;
  double share = 0.5;
  double doubt = 0;  // How far f32 may move the coordinate.
};

// Where output x lies in the input, by the formulas of ONNX's Resize.
template <class Real>
Real coordinate(int32_t rule, const ResizedAxis& axis, int64_t place) {
  const auto x = static_cast<Real>(place);
  const auto input = static_cast<Real>(axis.input);
  const auto output = static_cast<Real>(axis.output);
  const Real scale = axis.scale > 0 ? static_cast<Real>(axis.scale) : output / input;
  const Real half = 0.5;
  const Real centre = (x + half) / scale;
  switch (rule) {
    case TILEFOLD_COORDINATES_HALF_PIXEL_SYMMETRIC:
      return input / 2 * (1 - output / (scale * input)) + centre - half;
    case TILEFOLD_COORDINATES_PYTORCH_HALF_PIXEL: return axis.output > 1 ? centre - half : 0;
    case TILEFOLD_COORDINATES_TF_HALF_PIXEL_FOR_NN: return centre;
    case TILEFOLD_COORDINATES_PYTORCH_CORNERS:
    case TILEFOLD_COORDINATES_ALIGN_CORNERS:
      return axis.output > 1 ? x * (input - 1) / (output - 1) : 0;
    case TILEFOLD_COORDINATES_ASYMMETRIC: return x / scale;
    default: return centre - half;
  }
}

double doubt_at(double x) { return 8 * kRounding * (std::abs(x) + 1); }

bool is_pytorchs(int32_t rule) { return rule <= TILEFOLD_COORDINATES_PYTORCH_CORNERS; }

// ONNX Runtime rounds the product to f32 before it rounds it down.
int64_t scaled(int32_t rule, int64_t extent, double scale) {
  const double exact = static_cast<double>(extent) * scale;
  return static_cast<int64_t>(is_pytorchs(rule) || exact >= 0x1p24 ? exact : float(exact));
}

Neighbours linear_neighbours(int32_t rule, const ResizedAxis& axis, int64_t place) {
  // PyTorch copies an axis that keeps its extent, whatever the scale.
  if (is_pytorchs(rule) && axis.output == axis.input) return {{place, place}};
  const auto x = coordinate<double>(rule, axis, place);
  const auto below = static_cast<int64_t>(std::floor(x));
  return {{below, below + 1}, x - std::floor(x), doubt_at(x)};
}

// PyTorch multiplies by the scale's inverse in f32. It has two kernels, for different layouts.
Neighbours pytorch_nearest(int32_t rule, const ResizedAxis& axis, int64_t place) {
  const float step = axis.scale > 0
                         ? static_cast<float>(1 / axis.scale)
                         : static_cast<float>(axis.input) / static_cast<float>(axis.output);
  const auto x = static_cast<float>(place);
  if (rule == TILEFOLD_COORDINATES_PYTORCH_EXACT) {
    const float centre = (x + 0.5F) * step;
    const float fused = static_cast<float>(double{x + 0.5F} * step - 0.5) + 0.5F;
    return {{static_cast<int64_t>(centre), static_cast<int64_t>(fused)}};
  }
  const auto plain = static_cast<int64_t>(x * step);
  const bool is_multiple = axis.output == axis.input || axis.output == 2 * axis.input;
  return {{plain, is_multiple ? place / (axis.output / axis.input) : plain}};
}

// ONNX does not say in which precision a coordinate is worked out.
Neighbours onnx_nearest(int32_t mode, int32_t rule, const ResizedAxis& axis, int64_t place) {
  const auto nearest = [mode](double x) {
    switch (mode) {
      case TILEFOLD_RESIZE_NEAREST_CEIL: return static_cast<int64_t>(std::ceil(x));
      case TILEFOLD_RESIZE_NEAREST_HALF_DOWN: return static_cast<int64_t>(std::ceil(x - 0.5));
      case TILEFOLD_RESIZE_NEAREST_HALF_UP: return static_cast<int64_t>(std::floor(x + 0.5));
      default: return static_cast<int64_t>(std::floor(x));
    }
  };
  const auto x = coordinate<double>(rule, axis, place);
  const double doubt = x == coordinate<float>(rule, axis, place) ? 0 : doubt_at(x);
  return {{nearest(x - doubt), nearest(x + doubt)}};
}

Neighbours neighbours_of(const ResizeReference& resize, const ResizedAxis& axis, int64_t place) {
  const int32_t rule = resize.coordinates;
  // ONNX Runtime takes no coordinates on an axis whose scale is 1.
  if (!is_pytorchs(rule) && axis.output == axis.input && (axis.scale == 0 || axis.scale == 1)) {
    return {{place, resize.mode == TILEFOLD_RESIZE_LINEAR ? place + 1 : place}, 0};
  }
  if (resize.mode == TILEFOLD_RESIZE_LINEAR) return linear_neighbours(rule, axis, place);
  return is_pytorchs(rule) ? pytorch_nearest(rule, axis, place)
                           : onnx_nearest(resize.mode, rule, axis, place);
}

Estimate resized(const ResizeReference& resize, const std::vector<ResizedAxis>& axes,
                 const View& input, const Index& index) {
  std::array<Neighbours, TILEFOLD_MAX_SPATIAL_RANK> around{};
  double doubt = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    around[i] = neighbours_of(resize, axes[i], index[i + 2]);
    doubt += around[i].doubt;
  }
  double blend = 0;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (unsigned corner = 0; corner < 1U << axes.size(); ++corner) {
    Index source = index;
    double weight = 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      const unsigned side = corner >> i & 1;
      source[i + 2] = std::clamp<int64_t>(around[i].places[side], 0, axes[i].input - 1);
      weight *= side == 1 ? around[i].share : 1 - around[i].share;
    }
    blend += weight * input[source];
    low = std::min<double>(low, input[source]);
    high = std::max<double>(high, input[source]);
  }
  if (resize.mode != TILEFOLD_RESIZE_LINEAR) {
    return low < high ? Estimate{(low + high) / 2, (high - low) / 2} : Estimate{blend};
  }
  // A coordinate near a whole number may move into the next cell, which has a slope of its own.
  double largest = 0;
  for_each_index(Shape(axes.size(), 3), [&](const Index& offset) {
    Index source = index;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t closest = around[i].places[around[i].share < 0.5 ? 0 : 1];
      source[i + 2] = std::clamp<int64_t>(closest + offset[i] - 1, 0, axes[i].input - 1);
    }
    largest = std::max<double>(largest, std::abs(input[source]));
  });
  return {blend, (2 * doubt + 8 * kRounding) * largest};
}

}  // namespace

Formula ResizeReference::of(const View& input) const {
  Shape shape = input.shape;
  std::vector<ResizedAxis> axes;
  for (size_t i = 0; i + 2 < shape.size(); ++i) {
    const int64_t extent = shape[i + 2];
    const double scale = scales.empty() ? 0 : scales[i];
    shape[i + 2] = scale > 0 ? scaled(coordinates, extent, scale) : sizes[i];
    axes.push_back({extent, shape[i + 2], scale});
  }
  if (!is_pytorchs(coordinates) && shape == input.shape) {  // ONNX Runtime then copies the input.
    return {shape, [input](const Index& index) { return Estimate{input[index]}; }};
  }
  return {shape, [resize = *this, axes, input](const Index& index) {
            return resized(resize, axes, input, index);
          }};
}

}  // namespace tilefold::reference

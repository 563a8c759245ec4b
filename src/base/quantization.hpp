// The scales and zero points of a call, and their checks.
// A stored value q stands for scale * (q - zero point).
#pragma once

#include <span>
#include <string_view>

#include "base/type.hpp"

namespace tilefold::impl {

// One tensor's scales and zero points. Each list is empty, has one value for all channels, or has
// one for each.
struct Quantization {
  std::span<const float> scales{};
  std::span<const int32_t> zero_points{};

  bool empty() const { return scales.empty() && zero_points.empty(); }
  float scale(int64_t channel) const {
    return scales.empty() ? 1 : scales[scales.size() > 1 ? channel : 0];
  }
  int32_t zero_point(int64_t channel) const {
    return zero_points.empty() ? 0 : zero_points[zero_points.size() > 1 ? channel : 0];
  }

  // These refuse bad counts and bad values. `name` names the tensor, as in "the input".
  void require_counts(int64_t channels, std::string_view name) const;
  void require_values(Type type, std::string_view name) const;
};

// The quantization of each of a call's tensors.
struct Quantizations {
  Quantization input{};
  Quantization weights{};
  Quantization output{};

  void require_none() const;
};

void require_zero_point(int64_t zero_point, Type type, std::string_view name);

}  // namespace tilefold::impl

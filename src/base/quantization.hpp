// A stored value q stands for scale * (q - zero point).
#pragma once

#include <span>
#include <string_view>

#include "base/type.hpp"

namespace tilefold::impl {

// Each has no value, one that is common, or one for each channel.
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

  // `name` is the tensor's, as in "the input".
  void require_counts(int64_t channels, std::string_view name) const;
  void require_values(Type type, std::string_view name) const;
};

// Those of one call.
struct Quantizations {
  Quantization input{};
  Quantization weights{};
  Quantization output{};

  void require_none() const;
};

void require_zero_point(int64_t zero_point, Type type, std::string_view name);

}  // namespace tilefold::impl

// Scales and zero points: what the flags ask for, and the values that a call gets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace tilefold::reference {

/// One of something for each tensor that can be quantized.
template <class T>
struct PerTensor {
  T input{};
  T weights{};
  T output{};

  bool operator==(const PerTensor&) const = default;
};

/// How a tensor's scales, or its zero points, are to be made.
struct Policy {
  int64_t mask = 0;  // Values vary along axis n if bit n is set, and are then drawn.
  double value = 0;  // The value, if one is common to all.

  bool operator==(const Policy&) const = default;
};

/// The policies of the three tensors' scales, or of their zero points.
using Policies = PerTensor<std::optional<Policy>>;

inline bool varies(const std::optional<Policy>& policy) { return policy && policy->mask != 0; }

/// A tensor's scales and zero points. Each list is empty, has one common value, or has one for each
/// channel.
struct Quantizer {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;

  float scale(int64_t channel) const { return pick(scales, channel, 1.0F); }
  int32_t zero_point(int64_t channel) const { return pick(zero_points, channel, 0); }

 private:
  template <class T>
  static T pick(const std::vector<T>& values, int64_t channel, T absent) {
    return values.empty() ? absent : values[static_cast<size_t>(channel) % values.size()];
  }
};

}  // namespace tilefold::reference

// The settings are a convolution's options. This file also has the checks that need no input.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

enum class Algorithm : int32_t { automatic, direct, winograd };

struct Settings {
  using PerAxis = std::array<int64_t, 3>;  // Outermost spatial axis first.

  PerAxis stride{1, 1, 1};
  PerAxis dilation{1, 1, 1};
  PerAxis padding_before{};
  PerAxis padding_after{};
  PerAxis output_padding{};
  bool same_padding = false;
  bool transposed = false;
  int64_t groups = 1;
  Algorithm algorithm = Algorithm::automatic;
  std::vector<PostOpSetting> post_ops{};
  int64_t max_packed_bytes = std::numeric_limits<int64_t>::max();

  // These apply to the input, but not to its padding. Their operands come with the call.
  std::vector<PostOpSetting> prologue{};

  bool follows_relu = false;  // See Problem.
};

void validate_layer(const Shape& weights, const Settings& settings);

inline int64_t output_channels(const Shape& weights, const Settings& settings) {
  return settings.transposed ? weights[1] * settings.groups : weights[0];
}

// Gives the reason why Winograd cannot apply, or nothing if it can.
std::optional<std::string> winograd_obstacle(const Shape& weights, const Settings& settings);

}  // namespace tilefold::impl::conv

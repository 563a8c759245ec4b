// Turns the numbers that tilefold._options has parsed into the library's options.
#pragma once

#include <optional>
#include <tuple>

#include "arrays.hpp"

namespace tilefold::python {

/// The padding before each axis, and after it.
using Sides = std::tuple<Axes, Axes>;

/// The result of _options.conv. A padding of None means "same".
using ConvNumbers = std::tuple<Axes, std::optional<Sides>, Axes, int64_t, int32_t, bool, Axes>;

/// The result of _options.pool.
using PoolNumbers = std::tuple<int32_t, Axes, Axes, Sides, Axes, bool>;

/// The result of _options.lrn.
using LrnNumbers = std::tuple<int64_t, float, float, float, bool, int32_t>;

inline ConvOptions to_conv_options(const ConvNumbers& numbers) {
  const auto& [stride, padding, dilation, groups, algorithm, transposed, output_padding] = numbers;
  return {.stride = stride,
          .padding = padding ? std::apply(Padding::sides, *padding) : Padding::same(),
          .dilation = dilation,
          .groups = groups,
          .transposed = transposed,
          .output_padding = output_padding,
          .algorithm = static_cast<Algorithm>(algorithm)};
}

/// This leaves out the kind and the window, which are the first two numbers.
inline PoolOptions to_pool_options(const PoolNumbers& numbers) {
  const auto& [kind, window, stride, padding, dilation, ceil_mode] = numbers;
  return {stride, std::apply(Padding::sides, padding), dilation, ceil_mode};
}

/// This leaves out the window, which is the first number.
inline LrnOptions to_lrn_options(const LrnNumbers& numbers) {
  const auto& [window, alpha, beta, k, within_channel, convention] = numbers;
  const LrnRegion region = within_channel ? LrnRegion::within_channel : LrnRegion::across_channels;
  return {alpha, beta, k, region, static_cast<LrnConvention>(convention)};
}

}  // namespace tilefold::python

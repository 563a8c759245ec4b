// benchdnn's problem descriptors, such as mb1ic3oc64ih224kh7sh2ph3n"resnet:conv1".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cli/benchdnn/layout.hpp"
#include "reference/conv_shape.hpp"

namespace tilefold::cli {

struct Driver;

/// A descriptor has either keys with values or, like 2x16x3x3, only `dims`.
struct Descriptor {
  std::map<std::string, int64_t> integers;
  std::map<std::string, float> reals;
  Shape dims;
  std::vector<Shape> more_dims;  // The shapes after colons, as in 2x3:3x4.
  std::string name;              // Without its quotes.
  int64_t repeats = 1;           // The N of a name that ends in *N.

  /// These give a key's value, or the fallback if the key is absent.
  float real(const std::string& key, float fallback) const;
  int64_t integer(const std::string& key, int64_t fallback) const;
  /// Throws UsageError if that would be 0.
  int64_t positive(const std::string& key, int64_t fallback = 0) const;
  /// Throws UsageError if there is none.
  const Shape& second_shape() const;
};

/// Throws UsageError, as do the functions below.
Descriptor parse_descriptor(const Driver& driver, std::string_view written);

/// The windows that the keys state, with benchdnn's defaults for those that are absent.
ConvShape conv_shape(const Descriptor& descriptor, bool transposed);

/// The input's shape, (N, C, spatial...), with 0 to 3 spatial axes.
Shape tensor_shape(const Descriptor& descriptor);

}  // namespace tilefold::cli

// benchdnn's problem descriptors, such as mb1ic3oc64ih224kh7sh2ph3n"resnet:conv1".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "reference/conv_shape.hpp"
#include "reference/lrn.hpp"

namespace tilefold::cli {

using namespace reference;

/// The kind of operation, which decides what keys a descriptor has.
struct Driver {
  std::string_view name;
  std::string_view keys;  // Separated by spaces. None: a descriptor is like 2x16x3x3.
};

/// Null if there is none of that name.
const Driver* find_driver(std::string_view name);

struct Descriptor {
  std::map<std::string, int64_t> integers;
  std::map<std::string, float> reals;
  Shape dims;
  std::string name;     // Without its quotes.
  int64_t repeats = 1;  // The N of a name that ends in *N.
};

/// All throw UsageError.
Descriptor parse_descriptor(const Driver& driver, std::string_view written);
ConvShape conv_shape(const Descriptor& descriptor, bool transposed);
/// With a group for each channel.
ConvShape pool_shape(Descriptor descriptor);
/// (N, C, spatial...), with 0 to 3 spatial axes.
Shape tensor_shape(const Descriptor& descriptor);
LrnReference lrn_formula(const Descriptor& descriptor);

}  // namespace tilefold::cli

// The number types of tilefold.h: their ranges, their rounding and their bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tilefold/tilefold.h"

namespace tilefold::reference {

struct NumberType {
  std::string_view name;
  size_t bytes;
  int digits;  // The bits of a significand, or 0 for an integer.
  double lowest;
  double highest;  // The highest finite value that a conversion from f32 gives.

  bool is_integer() const { return digits == 0; }
};

const NumberType& number_type(int32_t type);
std::optional<int32_t> find_type(std::string_view name);

/// Converts an f32 value to the type, to nearest even. Integers saturate, and NaN becomes their
/// lowest.
double round_to(int32_t type, double value);

double load_number(int32_t type, const std::byte* address);
/// The type must hold the value.
void store_number(int32_t type, std::byte* address, double value);

/// Rounds the values in place, and stores them `stride` elements apart.
void round_and_store(int32_t type, std::span<double> values, std::byte* first, int64_t stride);

}  // namespace tilefold::reference

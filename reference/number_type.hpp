// The number types of tilefold.h, by their definitions. Shares no code with the library.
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
  int digits;  // Of a significand, in bits. 0 for an integer.
  double lowest;
  double highest;  // That a conversion from f32 gives, short of infinity.

  bool is_integer() const { return digits == 0; }
};

const NumberType& number_type(int32_t type);
std::optional<int32_t> find_type(std::string_view name);

/// What an f32 value becomes: to nearest even, with integers saturating and NaN their lowest.
double round_to(int32_t type, double value);

double load_number(int32_t type, const std::byte* address);
/// The type must hold the value.
void store_number(int32_t type, std::byte* address, double value);

/// Rounds the values in place, and stores them `stride` elements apart.
void round_and_store(int32_t type, std::span<double> values, std::byte* first, int64_t stride);

}  // namespace tilefold::reference

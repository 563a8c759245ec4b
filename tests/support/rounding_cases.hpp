// The inputs on which conversions between types are tested.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace tilefold::impl {

// Floats of every sign and exponent, denormals and NaNs among them. For each place that a
// conversion may round at, the fraction is at a tie and beside it, below an even digit, an odd one
// and all ones.
inline std::vector<float> rounding_cases() {
  std::vector<float> values;
  for (uint32_t top = 0; top < 512; ++top) {
    const uint32_t exponent = top % 256;
    const bool matters = exponent <= 1 || exponent >= 254 || (exponent > 100 && exponent < 161);
    for (uint32_t half = 1; half <= 1 << 23; half *= 2) {
      if (!matters && half != 1 << 15) continue;
      for (const uint32_t tie : {half, 3 * half, 0 - half}) {
        for (const uint32_t fraction : {tie - 1, tie, tie + 1}) {
          values.push_back(std::bit_cast<float>(top << 23 | (fraction & 0x7fffff)));
        }
      }
    }
  }
  return values;
}

}  // namespace tilefold::impl

// Pseudo-random numbers for test data.
#pragma once

#include <cstdint>

namespace tilefold::reference {

/// A generator that gives the same sequence on every platform, unlike the standard distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// One of many unrelated sequences for each seed.
  static Random stream(uint64_t seed, uint64_t number) {
    uint64_t state = (number + (seed << 48)) * 0x9E3779B97F4A7C15U;
    state = (state ^ state >> 32) * 0xBF58476D1CE4E5B9U;
    return Random(state ^ state >> 32);
  }

  /// The top bits of a linear congruential generator; its low bits have short periods.
  uint32_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint32_t>(state_ >> 32);
  }
  /// A whole number from 0 to below the limit, and never past 2^32.
  int64_t below(int64_t limit) {
    return static_cast<int64_t>(next() * static_cast<uint64_t>(limit) >> 32);
  }
  /// A whole number from -4 to 4, but never 0, which would hide the other factor of a product.
  float small_integer() {
    const int64_t value = below(8) - 4;
    return static_cast<float>(value + static_cast<int64_t>(value >= 0));
  }
  /// A real number from -1 to 1.
  float real() { return static_cast<float>(next() * 0x1p-31 - 1); }

 private:
  uint64_t state_;
};

}  // namespace tilefold::reference

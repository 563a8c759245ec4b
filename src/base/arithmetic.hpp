// Integer arithmetic on sizes and ranges: rounding, cutting into pieces, and padding strides.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tilefold::impl {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kLineBytes = 64;
constexpr int64_t kLineFloats = kLineBytes / kFloatBytes;

// Divides in 32 bits where it can. On Skylake a 64-bit division takes three times as long, which
// shows in the time of small tasks.
constexpr int64_t quotient(int64_t value, int64_t divisor) {
  if (divisor == 1) return value;
  if ((value | divisor) >> 32 != 0) return value / divisor;
  return static_cast<uint32_t>(value) / static_cast<uint32_t>(divisor);
}

// These two need a value that is not negative, and a positive divisor.
constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return quotient(value + divisor - 1, divisor);
}
constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The bound on sizes that come from a caller. It is far above any real memory, and so far below
// 2^63 that sums of such sizes, and their sizes in bytes, cannot overflow.
constexpr int64_t kHuge = int64_t{1} << 50;

// Multiplies two numbers that are not negative, and gives at most kHuge.
constexpr int64_t capped_product(int64_t a, int64_t b) {
  return static_cast<double>(a) * static_cast<double>(b) > 2.0 * kHuge ? kHuge
                                                                       : std::min(a * b, kHuge);
}

// The integers from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
  constexpr bool contains(int64_t index) const { return begin <= index && index < end; }
  bool operator==(const Range&) const = default;
};

// Cuts [0, total) into pieces of `size`, of which the last may be shorter, and gives one of them.
constexpr Range nth_block(int64_t total, int64_t size, int64_t index) {
  return {index * size, std::min(total, (index + 1) * size)};
}

// Cuts [0, total) into `parts` pieces whose sizes differ by at most one, and gives one of them.
constexpr Range nth_share(int64_t total, int64_t parts, int64_t index) {
  const int64_t size = quotient(total, parts);
  const int64_t larger = total - size * parts;
  return {index * size + std::min(index, larger), (index + 1) * size + std::min(index + 1, larger)};
}

// Gives the smallest block size that covers `total` in as few blocks as `limit` does. For example,
// 14 takes three blocks of 6, and three of 5 are enough.
constexpr int64_t even_block(int64_t total, int64_t limit) {
  return ceil_div(total, ceil_div(total, std::max<int64_t>(limit, 1)));
}

// Gives the i in [0, count) for which first + i * step lies in [0, extent).
constexpr Range steps_inside(int64_t first, int64_t step, int64_t count, int64_t extent) {
  if (first >= 0 && first + (count - 1) * step < extent) return {0, count};
  const int64_t begin = std::min(count, ceil_div(std::max<int64_t>(-first, 0), step));
  return {begin, std::clamp(ceil_div(std::max<int64_t>(extent - first, 0), step), begin, count)};
}

// Pads the distance, in floats, between a few rows that are read together, so that they do not all
// fall into one set of the cache.
constexpr int64_t unaliased_stride(int64_t floats) {
  return floats % 256 == 0 ? floats + kLineFloats : floats;
}

// Does the same for many rows. An odd number of cache lines spreads them over all the sets.
constexpr int64_t spread_stride(int64_t floats) {
  return (ceil_div(floats, kLineFloats) | 1) * kLineFloats;
}

}  // namespace tilefold::impl

#include "base/type.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace tilefold::impl {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kFloatSign = 0x80000000;
constexpr uint32_t kFloatInfinity = 0x7f800000;
constexpr uint32_t kFloatQuiet = 0x00400000;
constexpr uint32_t kHalfInfinity = 0x7c00;
constexpr uint32_t kHalfLeastNormal = 0x0400;
constexpr int kBitsBeyondHalf = 13;
constexpr uint32_t kRebias = (127 - 15) << 23;

uint32_t shifted_to_nearest(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint32_t to_bf16(uint32_t bits) {
  if ((bits & ~kFloatSign) > kFloatInfinity) return (bits | kFloatQuiet) >> 16;
  return shifted_to_nearest(bits, 16);
}

uint32_t to_half_magnitude(uint32_t bits) {
  if (bits > kFloatInfinity) return (bits | kFloatQuiet) >> kBitsBeyondHalf & 0x7fff;
  if (bits >= kRebias + (kHalfLeastNormal << kBitsBeyondHalf)) {
    return std::min(shifted_to_nearest(bits - kRebias, kBitsBeyondHalf), kHalfInfinity);
  }
  const int count = 126 - static_cast<int>(bits >> 23);
  return count > 24 ? 0 : shifted_to_nearest((bits & 0x7fffff) | 0x800000, count);
}

uint32_t from_half_magnitude(uint32_t bits) {
  if (bits < kHalfLeastNormal) return std::bit_cast<uint32_t>(static_cast<float>(bits) * 0x1p-24F);
  if (bits < kHalfInfinity) return (bits << kBitsBeyondHalf) + kRebias;
  return bits << kBitsBeyondHalf | kFloatInfinity | (bits > kHalfInfinity ? kFloatQuiet : 0);
}

}  // namespace

std::string to_text(Type type) {
  constexpr std::array kNames{"f32", "bf16", "f16", "s8", "u8", "s32", "s16"};
  return kNames.at(static_cast<size_t>(type) - 1);
}

uint32_t read_bits(const void* element, Type type) {
  uint32_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  const auto sign = static_cast<uint32_t>(is_integer(type) ? -values_of(type).begin : 0);
  return (bits ^ sign) - sign;
}

void write_bits(void* element, Type type, uint32_t bits) {
  std::memcpy(element, &bits, size_of(type));
}

float read_value(const void* element, Type type) {
  uint32_t bits = read_bits(element, type);
  if (is_integer(type)) return static_cast<float>(static_cast<int32_t>(bits));
  if (type == Type::bf16) bits <<= 16;
  if (type == Type::f16) bits = (bits << 16 & kFloatSign) | from_half_magnitude(bits & 0x7fff);
  return std::bit_cast<float>(bits);
}

void write_value(void* element, Type type, float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  if (type == Type::bf16) bits = to_bf16(bits);
  if (type == Type::f16) bits = (bits & kFloatSign) >> 16 | to_half_magnitude(bits & ~kFloatSign);
  if (is_integer(type)) {
    const auto lowest = static_cast<float>(values_of(type).begin);
    bits = static_cast<uint32_t>(
        std::llrint(value > lowest ? std::min(value, highest_of(type)) : lowest));
  }
  write_bits(element, type, bits);
}

}  // namespace tilefold::impl

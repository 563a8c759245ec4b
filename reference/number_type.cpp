#include "reference/number_type.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace tilefold::reference {
namespace {

constexpr std::array kNumberTypes = {
    NumberType{"f32", 4, 24, -0x1.FFFFFEp127, 0x1.FFFFFEp127},
    NumberType{"bf16", 2, 8, -0x1.FEp127, 0x1.FEp127},
    NumberType{"f16", 2, 11, -65504, 65504},
    NumberType{"s8", 1, 0, -128, 127},
    NumberType{"u8", 1, 0, 0, 255},
    NumberType{"s32", 4, 0, -0x1p31, 2147483520},
};

template <class T>
T read_as(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write_as(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

// The largest power of two that is at most |value|, or 0.
double leading_power(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & uint64_t{0x7FF} << 52);
}

// Rounds to the nearest multiple of `unit`, a power of two. Adding 2^52 units leaves no bits for
// the rest.
double nearest(double value, double unit) {
  return std::copysign(std::abs(value) + 0x1p52 * unit - 0x1p52 * unit, value);
}

double from_f16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = (exponent == 0 ? 2 * fraction : 1024 + fraction) * 0x1p-25 * (1U << exponent);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

uint16_t to_f16(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) {
    return static_cast<uint16_t>(sign | (std::isinf(value) ? 0x7C00 : 0x7E00));
  }
  const double binade = std::max(leading_power(value), 0x1p-14);
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(binade) >> 52) - 1023;
  // A normal number's leading bit carries into the exponent's field.
  const auto significand = static_cast<int>(std::abs(value) / binade * 1024);
  return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + significand));
}

}  // namespace

const NumberType& number_type(int32_t type) {
  return kNumberTypes.at(static_cast<size_t>(type - TILEFOLD_F32));
}

std::optional<int32_t> find_type(std::string_view name) {
  for (int32_t type = TILEFOLD_F32; type <= TILEFOLD_S32; ++type) {
    if (number_type(type).name == name) return type;
  }
  return std::nullopt;
}

double round_to(int32_t type, double value) {
  const NumberType& to = number_type(type);
  if (to.is_integer()) {
    return std::isnan(value) ? to.lowest : nearest(std::clamp(value, to.lowest, to.highest), 1);
  }
  if (!(std::abs(value) < 2 * to.highest)) return value * INFINITY;
  // The smallest normal number is 2 over the largest power of two.
  const double binade = std::max(leading_power(value), 2 / leading_power(to.highest));
  const double rounded = nearest(value, binade * 2 / static_cast<double>(1 << to.digits));
  return std::abs(rounded) <= to.highest ? rounded : rounded * INFINITY;
}

double load_number(int32_t type, const std::byte* address) {
  switch (type) {
    case TILEFOLD_BF16: return std::bit_cast<float>(uint32_t{read_as<uint16_t>(address)} << 16);
    case TILEFOLD_F16: return from_f16(read_as<uint16_t>(address));
    case TILEFOLD_S8: return read_as<int8_t>(address);
    case TILEFOLD_U8: return read_as<uint8_t>(address);
    case TILEFOLD_S32: return read_as<int32_t>(address);
    default: return read_as<float>(address);
  }
}

void store_number(int32_t type, std::byte* address, double value) {
  const auto single = static_cast<float>(value);
  switch (type) {
    case TILEFOLD_BF16:
      return write_as(address, static_cast<uint16_t>(std::bit_cast<uint32_t>(single) >> 16));
    case TILEFOLD_F16: return write_as(address, to_f16(value));
    case TILEFOLD_S8: return write_as(address, static_cast<int8_t>(value));
    case TILEFOLD_U8: return write_as(address, static_cast<uint8_t>(value));
    case TILEFOLD_S32: return write_as(address, static_cast<int32_t>(value));
    default: return write_as(address, single);
  }
}

// The common types get loops of their own, in which their limits are constants.
[[gnu::flatten]] void round_and_store(int32_t type, std::span<double> values, std::byte* first,
                                      int64_t stride) {
  const auto store_as = [&](int32_t known) {
    const int64_t step = stride * static_cast<int64_t>(number_type(known).bytes);
    int64_t offset = 0;
    for (double& value : values) {
      value = round_to(known, value);
      store_number(known, first + std::exchange(offset, offset + step), value);
    }
  };
  switch (type) {
    case TILEFOLD_BF16: return store_as(TILEFOLD_BF16);
    case TILEFOLD_S8: return store_as(TILEFOLD_S8);
    case TILEFOLD_U8: return store_as(TILEFOLD_U8);
    default: return store_as(type);
  }
}

}  // namespace tilefold::reference

// Tests the conversions between number types against the reference's, which share no code with
// them.
#include "base/type.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "reference/number_type.hpp"
#include "tests/support/rounding_cases.hpp"

namespace tilefold::impl {
namespace {

constexpr std::array kPublicTypes{Type::f32, Type::bf16, Type::f16, Type::s8, Type::u8, Type::s32};

double value_of_bits(Type type, uint32_t bits) {
  return reference::load_number(int32_t(type), reinterpret_cast<const std::byte*>(&bits));
}

bool is_same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST(Conversion, ReadsEveryValueOfTheNarrowTypes) {
  for (const Type type : kPublicTypes) {
    for (uint32_t low = 0; low < 1 << 16; ++low) {
      const uint32_t bits = low * 0x9e370001;  // The high half is for the wide types.
      ASSERT_TRUE(is_same(read_value(&bits, type), float(value_of_bits(type, bits))))
          << to_text(type) << " " << bits;
    }
  }
}

TEST(Conversion, RoundsToNearestEvenAndSaturates) {
  for (const float value : rounding_cases()) {
    for (const Type type : kPublicTypes) {
      uint32_t bits = 0;
      write_value(&bits, type, value);
      const double wanted = reference::round_to(int32_t(type), value);
      ASSERT_TRUE(is_same(value_of_bits(type, bits), is_integer(type) ? wanted + 0 : wanted))
          << to_text(type) << " of bits " << std::bit_cast<uint32_t>(value);
    }
  }
}

TEST(Conversion, GivesKnownBits) {
  const auto bits_of = [](Type type, float value) {
    uint32_t bits = 0;
    write_value(&bits, type, value);
    return bits;
  };
  EXPECT_EQ(bits_of(Type::bf16, 0x1.01p0F), 0x3f80U);
  EXPECT_EQ(bits_of(Type::bf16, 0x1.03p0F), 0x3f82U);
  EXPECT_EQ(bits_of(Type::f16, 65519), 0x7bffU);
  EXPECT_EQ(bits_of(Type::f16, -65520), 0xfc00U);
  EXPECT_EQ(bits_of(Type::f16, 0x1.8p-24F), 2U);
  EXPECT_EQ(bits_of(Type::u8, 254.5F), 254U);
  EXPECT_EQ(bits_of(Type::s8, NAN), 0x80U);
  EXPECT_EQ(bits_of(Type::s32, INFINITY), 0x7fffff80U);
}

}  // namespace
}  // namespace tilefold::impl

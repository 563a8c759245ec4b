// The number types, and the definition of each conversion.
#pragma once

#include <cstdint>
#include <string>

#include "base/arithmetic.hpp"

namespace tilefold::impl {

// These have the C ABI's numbers. Only staged data can be s16.
enum class Type : int32_t { f32 = 1, bf16, f16, s8, u8, s32, s16 };

std::string to_text(Type type);

constexpr bool is_integer(Type type) { return type >= Type::s8; }

constexpr int64_t size_of(Type type) {
  if (type == Type::f32 || type == Type::s32) return 4;
  return type == Type::s8 || type == Type::u8 ? 1 : 2;
}

// Gives the values that an integer type holds. For any other type, it gives those of s32.
constexpr Range values_of(Type type) {
  if (type == Type::u8) return {0, 256};
  const int64_t half = int64_t{1} << (is_integer(type) ? 8 * size_of(type) - 1 : 31);
  return {-half, half};
}

// Gives the value at which an integer type saturates.
// For s32, that is the largest float below 2^31.
constexpr float highest_of(Type type) {
  return type == Type::s32 ? 2147483520.F : static_cast<float>(values_of(type).end - 1);
}

// These move an element's bits. Reading extends a signed integer by its sign, and others by zeros.
uint32_t read_bits(const void* element, Type type);
void write_bits(void* element, Type type, uint32_t bits);

// These convert an element to and from f32. They round to nearest, ties to even, and keep
// denormals. Integers saturate, and NaN becomes their lowest value.
float read_value(const void* element, Type type);
void write_value(void* element, Type type, float value);

// How a kernel multiplies two 32-bit words. All but the first add up the products of their parts.
enum class Product {
  f32,
  bf16,  // Two pairs, into f32.
  s16,   // Two pairs, into s32.
  u8s8,  // Four unsigned bytes by four signed ones, into s32.
  s8s8,  // Four signed bytes by four signed ones, into s32.
};

constexpr bool is_integer(Product product) { return product >= Product::s16; }
constexpr bool has_bytes(Product product) { return product >= Product::u8s8; }

// Gives the type of the input's bytes in such a product.
constexpr Type byte_type(Product product) { return product == Product::s8s8 ? Type::s8 : Type::u8; }

inline void* moved(void* pointer, int64_t bytes) { return static_cast<char*>(pointer) + bytes; }
inline const void* moved(const void* pointer, int64_t bytes) {
  return static_cast<const char*>(pointer) + bytes;
}

}  // namespace tilefold::impl

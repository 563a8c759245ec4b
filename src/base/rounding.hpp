// Arithmetic with roundings that C++'s operators do not have.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tilefold::impl {

// An inexact sum becomes the neighbour whose last bit is set.
template <class Real>
Real sum_to_odd(Real a, Real b) {
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  const Real sum = a + b;
  const double error = std::abs(a) >= std::abs(b) ? (double{a} - sum) + b : (double{b} - sum) + a;
  if (!std::isnormal(sum) || error == 0 || std::bit_cast<Bits>(sum) % 2 != 0) return sum;
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  return std::nextafter(sum, error > 0 ? kInfinity : -kInfinity);
}

// Gives a * b + c, rounded once. MinGW's std::fma rounds more often.
inline float fused(float a, float b, float c) {
#if defined(__MINGW32__)
  return static_cast<float>(sum_to_odd(double{a} * b, double{c}));
#else
  return std::fma(a, b, c);
#endif
}

}  // namespace tilefold::impl

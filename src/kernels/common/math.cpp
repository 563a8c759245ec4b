// min and max return their second argument for NaN, so x goes second throughout.
#include "kernels/common/math.hpp"

#include <cmath>
#include <initializer_list>
#include <limits>
#include <numbers>

namespace tilefold::impl::math {
namespace {

constexpr uint32_t kSignBit = 0x80000000;
constexpr int kFractionBits = 23;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// ln 2 in two parts; the first is short, so that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

// Adding this rounds to an integer n, and leaves the biased exponent of 2^n in the low bits.
constexpr float kRounder = 0x1.8p23F + 127;

// The coefficients start with that of the highest power.
Vec polynomial(Vec x, std::initializer_list<float> coefficients) {
  Vec sum = x.builder->variable(*coefficients.begin());
  for (const float* next = coefficients.begin() + 1; next != coefficients.end(); ++next) {
    sum = fma(sum, x, *next);
  }
  return sum;
}

Vec negative_abs(Vec x) { return bit_or(x, kSignBit); }
Vec power_of_two(Vec rounded) { return shift_left(rounded, kFractionBits); }

// exp(x) = 2^n (1 + excess).
struct ExpParts {
  Vec rounded;  // n + kRounder
  Vec excess;
};

// exp(r) - 1 for |r| <= ln 2 / 2.
Vec small_expm1(Vec r) {
  const Vec series = polynomial(r, {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2});
  return fma(series * r, r, r);
}

ExpParts split_exp(Vec x) {
  const Vec rounded = fma(x, std::numbers::log2e_v<float>, kRounder);
  const Vec n = rounded - kRounder;
  return {rounded, small_expm1(fnma(n, kLn2Low, fnma(n, kLn2High, x)))};
}

Vec join_exp(Vec rounded, Vec excess) {
  // 2^128 is no float, though part of the range that needs it is: there, scale in two steps.
  const Vec capped = min(kRounder + 127, rounded);
  return (excess + 1.F) * power_of_two(capped) * (rounded - capped + 1.F);
}

// At this bound n is -127, whose power of two comes out as 0.
constexpr float kExpUnderflow = -88;

// It needs x <= 88.
Vec bounded_exp(Vec x) {
  const auto [rounded, excess] = split_exp(max(kExpUnderflow, x));
  const Vec scale = power_of_two(rounded);
  return fma(excess, scale, scale);
}

// exp(x) - 1 for x <= 88, without cancellation near 0.
Vec bounded_expm1(Vec x) {
  const auto [rounded, excess] = split_exp(max(kExpUnderflow, x));
  const Vec scale = power_of_two(rounded);
  return fma(excess, scale, scale - 1.F);
}

// 1 + exp(-x), which overflows only where its reciprocal would be denormal. A core holds too few
// waiting instructions to hide a long chain of them, so this takes as few steps as it can.
Vec logistic_divisor(Vec x) {
  const Vec bounded = min(-kExpUnderflow, max(-89.F, x));
  const Vec rounded = fma(bounded, -std::numbers::log2e_v<float>, kRounder);
  const Vec n = rounded - kRounder;
  const Vec r = fma(n, std::numbers::ln2_v<float>, bounded);  // It is off by 2e-9 n.
  // This is a minimax fit to exp(-r), with a relative error of 1e-7.
  const Vec fraction =
      polynomial(r, {-0.008290229F, 0.041898392F, -0.1666764F, 0.49999145F, -0.9999997F, 1.F});
  return fma(fraction, power_of_two(rounded), 1.F);
}

// log(x) = e ln 2 + log_m.
struct LogParts {
  Vec e;
  Vec log_m;
};

LogParts split_log(Vec x) {
  // x = 2^e m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh(s) with s = (m - 1) / (m + 1).
  constexpr uint32_t kOne = 0x3f800000;
  constexpr uint32_t kSqrtHalf = 0x3f3504f3;
  constexpr uint32_t kTwoTo23 = 0x4b000000;
  const Vec shifted = bit_add(x, kOne - kSqrtHalf);
  const Vec e = bit_or(shift_right(shifted, kFractionBits), kTwoTo23) - (0x1p23F + 127);
  const Vec m = bit_add(bit_and(shifted, (1U << kFractionBits) - 1), kSqrtHalf);
  const Vec s = (m - 1.F) / (m + 1.F);
  return {e, s * polynomial(s * s, {2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2.F})};
}

// It needs a finite x > 0. Rounding the whole of exponent * log(x) would cost as many units in the
// last place as that is large, so the power of two comes off its exact part first.
Vec positive_pow(Vec x, float exponent) {
  const auto [e, log_m] = split_log(x);
  const Vec rough = fma(log_m, std::numbers::log2e_v<float>, e) * exponent;
  const Vec rounded = min(128.F, max(-127.F, rough)) + kRounder;
  const Vec fraction = fma(e, exponent, kRounder - rounded);
  const Vec r = fma(log_m, exponent, fraction * std::numbers::ln2_v<float>);
  // r is out of range only where the result is 0 or infinite.
  return join_exp(rounded, small_expm1(min(1.F, max(-1.F, r))));
}

}  // namespace

Vec abs(Vec x) { return bit_and(x, ~kSignBit); }

Vec round(Vec x) {
  // From 2^23 on, every float is an integer.
  const Vec size = abs(x);
  const Vec rounded = select_less(size, 0x1p23F, size + 0x1p23F - 0x1p23F, size);
  return bit_xor(rounded, bit_and(x, kSignBit));
}

Vec exp(Vec x) {
  const auto [rounded, excess] = split_exp(min(89.F, max(kExpUnderflow, x)));
  return join_exp(rounded, excess);
}

Vec log(Vec x) {
  const auto [e, log_m] = split_log(x);
  Vec result = fma(e, kLn2High, fma(e, kLn2Low, log_m));
  result = select_less(x, kInfinity, result, x);
  result = select_equal(x, 0.F, -kInfinity, result);
  return select_less(x, 0.F, std::numeric_limits<float>::quiet_NaN(), result);
}

Vec pow(Vec x, float exponent) {
  if (exponent == 0) return x.builder->variable(1.F);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == -1) return 1.F / x;
  const bool whole = exponent == std::trunc(exponent);
  const Vec base = whole ? abs(x) : select_equal(x, -kInfinity, kInfinity, x);
  // Adding 0 takes the sign off -0.
  if (exponent == 0.5F) return sqrt(base + 0.F);
  if (exponent == -0.5F) return 1.F / sqrt(base + 0.F);
  Vec result = positive_pow(base, exponent);
  result = select_less(0.F, base, result, std::numeric_limits<float>::quiet_NaN());
  result = select_equal(base, 0.F, exponent < 0 ? kInfinity : 0.F, result);
  result = select_equal(base, kInfinity, exponent < 0 ? 0.F : kInfinity, result);
  return whole && std::fmod(exponent, 2.F) != 0 ? bit_xor(result, bit_and(x, kSignBit)) : result;
}

bool is_quick_power(float exponent) {
  return exponent == 1 || exponent == 2 || exponent == 3 || exponent == -1 ||
         std::abs(exponent) == 0.5F;
}

Vec erf(Vec x) {
  // erf(a) = 1 - exp(a P(a)), where P is a minimax fit that leaves a relative error of 5e-8. The
  // result rounds to 1 before a is 4.
  const Vec size = min(4.F, abs(x));
  const Vec rate =
      polynomial(size, {-3.5837784e-05F, 0.00035002877F, -0.0011771412F, -0.00029139317F,
                        0.01937014F, -0.102826886F, -0.63661534F, -1.1283792F});
  return bit_xor(abs(bounded_expm1(size * rate)), bit_and(x, kSignBit));
}

Vec logistic(Vec x) { return 1.F / logistic_divisor(x); }

Vec times_logistic(Vec factor, Vec x) { return factor / logistic_divisor(x); }

Vec tanh(Vec x) {
  const Vec m = bounded_expm1(negative_abs(x + x));
  const Vec magnitude = abs(m / (m + 2.F));
  return bit_xor(magnitude, bit_and(x, kSignBit));
}

Vec elu(Vec x, float alpha) { return select_less(x, 0.F, bounded_expm1(min(0.F, x)) * alpha, x); }

Vec gelu_erf(Vec x) {
  // The normal distribution's tail beyond |x| is t P(t) exp(-x^2 / 2) with t = 1 / (1 + 0.3 |x|).
  // P is a minimax fit, with a relative error of 1.6e-7 up to where the tail underflows.
  const Vec t = 1.F / fma(abs(x), 0.3F, 1.F);
  const Vec ratio = t * polynomial(t, {0.0359316032F, -0.158275392F, 0.208205463F, -0.0553927137F,
                                       0.129468561F, 0.0996376984F, 0.120798324F, 0.119626392F});
  const Vec tail = ratio * bounded_exp(x * -0.5F * x);
  return x * select_less(x, 0.F, tail, 1.F - tail);
}

Vec gelu_tanh(Vec x) {
  // (1 + tanh(u)) / 2 = logistic(2u), which does not cancel for negative u.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return times_logistic(x, x * fma(x * x, float(kScale * 0.044715), float(kScale)));
}

Vec mish(Vec x) {
  // tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2); it is 1 long before x = 20.
  const Vec e = bounded_exp(min(20.F, x));
  const Vec n = e * (e + 2.F);
  return x * (n / (n + 2.F));
}

Vec softplus(Vec x) {
  // max(x, 0) + log(1 + e) with e = exp(-|x|), and log(1 + e) = 2 atanh(s) with s = e / (e + 2).
  const Vec e = bounded_exp(negative_abs(x));
  const Vec s = e / (e + 2.F);
  return fma(s, polynomial(s * s, {2.F / 13, 2.F / 11, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2.F}),
             max(0.F, x));
}

}  // namespace tilefold::impl::math

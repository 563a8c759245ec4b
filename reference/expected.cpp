#include "reference/expected.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace tilefold::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargest = std::numeric_limits<float>::max();
constexpr double kSmallestNormal = std::numeric_limits<float>::min();

bool is_normal(double x) { return kSmallestNormal <= std::abs(x) && std::abs(x) <= kLargest; }

// The largest f32 that is at most x. It is never a denormal, since those may be flushed to zero.
inline double round_down(double x) {
  if (is_normal(x)) {
    constexpr uint64_t kBitsThatF32Lacks = (1 << 29) - 1;
    const auto bits = std::bit_cast<uint64_t>(x);
    return std::bit_cast<double>((bits + (bits >> 63) * kBitsThatF32Lacks) & ~kBitsThatF32Lacks);
  }
  if (x < -kLargest) return -kInfinity;
  if (x > kLargest) return std::isinf(x) ? x : kLargest;
  return x < 0 ? -kSmallestNormal : 0;
}

double round_up(double x) { return -round_down(-x); }

inline void admit(Expected& expected, double result, Accuracy accuracy = {}) {
  if (accuracy.relative == 0 && accuracy.absolute == 0 && is_normal(result)) {  // The usual case.
    expected.low = std::min(expected.low, round_down(result));
    expected.high = std::max(expected.high, round_up(result));
    return;
  }
  if (std::isnan(result)) {
    expected.may_be_nan = true;
    return;
  }
  const double slack =
      std::isinf(result) ? 0 : accuracy.relative * std::abs(result) + accuracy.absolute;
  // An approximation keeps the sign, so that sqrt(exp(x)) is never NaN.
  const double low = result >= 0 ? std::max(result - slack, 0.0) : result - slack;
  const double high = result <= 0 ? std::min(result + slack, 0.0) : result + slack;
  expected.low = std::min(expected.low, round_down(low));
  expected.high = std::max(expected.high, round_up(high));
}

// The points at which a function that is monotonic on each side of 0 takes its extremes.
template <class Visit>
void for_each_extreme(const Expected& x, const Visit& visit) {
  if (x.low > x.high) return visit(x.value);
  visit(x.low);
  if (x.low < 0 && 0 <= x.high) visit(-0.0);
  if (x.low <= 0 && 0 <= x.high) visit(0.0);
  if (x.high != x.low || x.high == 0) visit(x.high);  // 0 has two signs.
}

}  // namespace

Expected Expected::around(double value, double slack) {
  Expected result{value, kInfinity, -kInfinity};
  admit(result, value - slack);
  if (slack != 0 || value == 0) admit(result, value + slack);
  return result;
}

Expected evaluate(const std::function<double(double)>& f, const Expected& x, Accuracy accuracy) {
  Expected result{f(x.value), kInfinity, -kInfinity, x.may_be_nan};
  if (x.is_point()) {
    admit(result, result.value, accuracy);
    return result;
  }
  for_each_extreme(x, [&](double point) { admit(result, f(point), accuracy); });
  return result;
}

Expected evaluate(const std::function<double(double, double)>& f, const Expected& x,
                  const Expected& y) {
  Expected result{f(x.value, y.value), kInfinity, -kInfinity, x.may_be_nan || y.may_be_nan};
  if (x.is_point() && y.is_point()) {
    admit(result, result.value);
    return result;
  }
  for_each_extreme(
      x, [&](double a) { for_each_extreme(y, [&](double b) { admit(result, f(a, b)); }); });
  return result;
}

}  // namespace tilefold::reference

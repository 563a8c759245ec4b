// Interval arithmetic that derives what a sound f32 implementation may return.
#pragma once

#include <cmath>
#include <functional>

namespace tilefold::reference {

/// A float64 result, and the f32 results that count as right. While every step is exact in f32,
/// the interval stays one point. It is empty (low > high) when only NaN is right.
struct Expected {
  double value = 0;
  double low = 0;
  double high = 0;
  bool may_be_nan = false;

  /// Anything within `slack` of the value.
  static Expected around(double value, double slack = 0);

  /// Whether only one result is right. That is never so for 0, which has two signs.
  bool is_point() const { return low == value && high == value && value != 0; }

  bool admits(double result) const {
    return std::isnan(result) ? may_be_nan : low <= result && result <= high;
  }
};

/// The error that a function may make, beyond rounding its result to f32.
struct Accuracy {
  double relative = 0;
  double absolute = 0;
};

/// f(x), for an f that is monotonic on each side of 0.
Expected evaluate(const std::function<double(double)>& f, const Expected& x,
                  Accuracy accuracy = {});

/// f(x, y), for an f that is monotonic in each argument on each side of 0.
Expected evaluate(const std::function<double(double, double)>& f, const Expected& x,
                  const Expected& y);

}  // namespace tilefold::reference

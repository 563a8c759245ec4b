// The result of one of a network's operations, with the error that f32 may add to it.
#pragma once

#include <cmath>
#include <functional>

#include "reference/expected.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// The most that one rounding to f32 changes a value, as a share of it.
inline constexpr double kRounding = 0x1p-24;

/// A float64 value, and how far from it a sound f32 implementation may be.
struct Estimate {
  double value = 0;
  double slack = 0;

  Expected expected() const { return Expected::around(value, std::isfinite(value) ? slack : 0); }
};

/// The elements are computed on demand, from views that must outlive it. So views without data
/// are enough to learn the shape. The inputs' shapes must fit the operation.
struct Formula {
  Shape shape;
  std::function<Estimate(const Index&)> at;
};

}  // namespace tilefold::reference

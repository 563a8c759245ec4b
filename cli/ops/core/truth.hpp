// A truth: what `check` requires of one result of a call.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "cli/ops/core/data.hpp"
#include "cli/ops/core/problem.hpp"
#include "reference/expected.hpp"
#include "reference/post_ops.hpp"

namespace tilefold::cli {

/// How far the sums may be off. By default they must be exact.
struct Tolerance {
  double l2 = 0;       // The errors' root mean square, over that of the sums.
  double typical = 1;  // The size of sum that the data were made for.
  Accuracy element{};  // The error of any one sum.
};

/// One element's error may be this many times the L2 error. A tile's corners err some times more
/// than its mean, and among millions of elements some lie five deviations out.
inline constexpr double kOutlier = 10;

struct Truth {
  /// The sum for an element: its exact value before any scales and post-ops.
  std::function<double(const Index&)> sum;
  int64_t cost = 1;  // The time of one sum, in products. It decides how many are checked.
  Tolerance tolerance{};
  /// Takes a sum through the scales and the post-ops, if there are any.
  std::function<Expected(const Index&, Expected)> finish{};
  bool verbatim = false;  // The result is the sum itself, which never passes through f32.
};

/// The problem's post-ops with the data's operands, as the reference takes them.
std::vector<ReferencePostOp> reference_post_ops(const Problem& problem, const Data& data);

}  // namespace tilefold::cli

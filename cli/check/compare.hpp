// Judges a result against the reference.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/ops/core/data.hpp"
#include "reference/expected.hpp"
#include "reference/view.hpp"

namespace tilefold::cli {

/// What is wrong, if anything.
using Fault = std::optional<std::string>;

/// How far the sums may be off. By default they must be exact.
struct Tolerance {
  double l2 = 0;       // Over the sums' root mean square.
  double typical = 1;  // The size of sum that the data were made for.
  Accuracy element{};
};

/// What a result should hold.
struct Truth {
  std::function<double(const Index&)> sum;
  int64_t cost = 1;  // Of one sum, in products.
  Tolerance tolerance{};
  /// Takes a sum through the scales and the post-ops, if there are any.
  std::function<Expected(const Index&, Expected)> finish{};
  bool verbatim = false;  // The result is the sum itself, which never passes through f32.
};

struct Point {
  Index index;
  double sum;
};

/// All the sums of a small result. Of a large one, a sample that takes a fraction of a second.
std::vector<Point> sample_sums(const Truth& truth, const Shape& shape);

Fault compare(const Result& result, const Truth& truth, const std::vector<Point>& sample);

}  // namespace tilefold::cli

// Judges a result against the reference.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/ops/core/data.hpp"
#include "cli/ops/core/truth.hpp"
#include "reference/view.hpp"

namespace tilefold::cli {

/// What is wrong, if anything.
using Fault = std::optional<std::string>;

/// An element of a result, with the reference's sum for it.
struct Point {
  Index index;
  double sum;
};

/// All the sums of a small result, or a sample of a large one that takes a fraction of a second.
std::vector<Point> sample_sums(const Truth& truth, const Shape& shape);

Fault compare(const Result& result, const Truth& truth, const std::vector<Point>& sample);

}  // namespace tilefold::cli

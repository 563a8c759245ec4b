#include "cli/compare.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "cli/guarded_buffer.hpp"
#include "cli/sample.hpp"

namespace tilefold::cli {
namespace {

struct Point {
  Index index;
  double sum;
};

// A sample that takes the reference a fraction of a second.
std::vector<Point> sample_sums(const ConvReference& reference, const View& output) {
  constexpr int64_t kProducts = 50'000'000;
  const int64_t budget = std::clamp<int64_t>(kProducts / reference.shape.terms(), 1000, 200'000);
  std::vector<Index> indices = sample_indices(output.shape, budget);

  // An output that was never written shows without the reference, so none escapes the sample.
  if (std::ssize(indices) < element_count(output.shape)) {
    const size_t limit = indices.size() + 100;
    for_each_index(output.shape, [&](const Index& index) {
      if (std::bit_cast<uint32_t>(output[index]) == kPoison && indices.size() < limit) {
        indices.push_back(index);
      }
    });
  }

  std::vector<Point> points;
  points.reserve(indices.size());
  for (const Index& index : indices) points.push_back({index, reference.sum(index)});
  return points;
}

Fault compare_elements(const ConvReference& reference, const View& output,
                       const std::vector<Point>& points, double slack) {
  std::string first;
  size_t wrong = 0;
  for (const auto& [index, sum] : points) {
    const Expected expected = reference.finish(index, Expected::around(sum, slack));
    if (expected.admits(output[index]) || wrong++ > 0) continue;
    first = fmt::format("output[{}] is {}, expected {:.9g}",
                        fmt::join(std::span(index).first(output.shape.size()), ","), output[index],
                        expected.value);
    if (expected.low < expected.high) {
      first += fmt::format(" (from {:.9g} to {:.9g})", expected.low, expected.high);
    }
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{}; {} of {} checked are wrong", first, wrong, points.size());
}

// The error may be as large as if every sum were off by kWinogradL2 of the sums' root mean square.
// Without post-ops that is the relative L2 error; with them, it is carried through them.
Fault compare_norm(const ConvReference& reference, const View& output,
                   const std::vector<Point>& points) {
  double squares = 0;
  for (const Point& point : points) squares += point.sum * point.sum;
  double scale = std::sqrt(squares / static_cast<double>(points.size()));
  if (points.size() < 32) scale = std::max(scale, 1.0);  // So few sums may all be small by chance.

  double error = 0;
  double allowed = 0;
  for (const auto& [index, sum] : points) {
    const Expected expected = reference.finish(index, Expected::around(sum, kWinogradL2 * scale));
    const double off = output[index] - expected.value;
    const double room = std::max(expected.high - expected.value, expected.value - expected.low);
    if (!std::isfinite(off) || !std::isfinite(room)) continue;  // The element's bound covers it.
    error += off * off;
    allowed += room * room;
  }
  if (error <= allowed) return std::nullopt;
  return fmt::format("the relative L2 error is {:.2g}, over the limit of {}",
                     kWinogradL2 * std::sqrt(error / allowed), kWinogradL2);
}

}  // namespace

Fault compare_exact(const ConvReference& reference, const View& output) {
  return compare_elements(reference, output, sample_sums(reference, output), 0);
}

Fault compare_rounded(const ConvReference& reference, const View& output) {
  const std::vector<Point> points = sample_sums(reference, output);
  const Fault fault = compare_elements(reference, output, points, kWinogradElement);
  return fault ? fault : compare_norm(reference, output, points);
}

}  // namespace tilefold::cli

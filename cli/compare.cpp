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

bool is_poison(float value) { return std::bit_cast<uint32_t>(value) == kPoison; }

// An element that was never written shows without the reference, so none escapes the sample.
void add_unwritten(const Array& array, const Truth& truth, std::vector<Point>& points) {
  const View& view = array.view();
  if (std::ssize(points) == element_count(view.shape)) return;
  if (std::ranges::none_of(array.floats(), [](float value) { return is_poison(value); })) return;
  const size_t limit = points.size() + 100;
  for_each_index(view.shape, [&](const Index& index) {
    if (is_poison(view[index]) && points.size() < limit) {
      points.push_back({index, truth.sum(index)});
    }
  });
}

Fault compare_elements(const Truth& truth, const Result& result, const std::vector<Point>& points) {
  const View& output = result.array.view();
  const Accuracy& accuracy = truth.tolerance.element;
  std::string first;
  size_t wrong = 0;
  for (const auto& [index, sum] : points) {
    const double slack = std::max(accuracy.absolute, accuracy.relative * std::abs(sum));
    const Expected expected = truth.finish(index, Expected::around(sum, slack));
    if (expected.admits(output[index]) || wrong++ > 0) continue;
    first = fmt::format("{}[{}] is {}, expected {:.9g}", result.name,
                        fmt::join(std::span(index).first(output.shape.size()), ","), output[index],
                        expected.value);
    if (expected.low < expected.high) {
      first += fmt::format(" (from {:.9g} to {:.9g})", expected.low, expected.high);
    }
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{}; {} of {} checked are wrong", first, wrong, points.size());
}

// The error may be as large as if every sum were off by the limit times the sums' root mean square.
// Without post-ops that is the relative L2 error; with them, it is carried through them.
Fault compare_norm(const Truth& truth, const Result& result, const std::vector<Point>& points) {
  const View& output = result.array.view();
  const double limit = truth.tolerance.l2;
  double squares = 0;
  for (const Point& point : points) squares += point.sum * point.sum;
  double scale = std::sqrt(squares / static_cast<double>(points.size()));
  // A few sums may all be small by chance.
  if (points.size() < 32) scale = std::max(scale, truth.tolerance.typical);

  double error = 0;
  double allowed = 0;
  for (const auto& [index, sum] : points) {
    const Expected expected = truth.finish(index, Expected::around(sum, limit * scale));
    const double off = output[index] - expected.value;
    const double room = std::max(expected.high - expected.value, expected.value - expected.low);
    if (!std::isfinite(off) || !std::isfinite(room)) continue;  // The element's bound covers it.
    error += off * off;
    allowed += room * room;
  }
  if (error <= allowed) return std::nullopt;
  return fmt::format("the relative L2 error of {} is {:.2g}, over the limit of {}", result.name,
                     limit * std::sqrt(error / allowed), limit);
}

}  // namespace

std::vector<Point> sample_sums(const Truth& truth, const Shape& shape) {
  constexpr int64_t kProducts = 50'000'000;
  const int64_t budget = std::clamp<int64_t>(kProducts / truth.cost, 1000, 200'000);
  std::vector<Point> points;
  for (const Index& index : sample_indices(shape, budget)) {
    points.push_back({index, truth.sum(index)});
  }
  return points;
}

Fault compare(const Result& result, const Truth& truth, std::vector<Point> points) {
  add_unwritten(result.array, truth, points);
  const Fault fault = compare_elements(truth, result, points);
  return fault || truth.tolerance.l2 == 0 ? fault : compare_norm(truth, result, points);
}

}  // namespace tilefold::cli

#include "cli/check/compare.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "cli/check/sample.hpp"
#include "reference/guarded_buffer.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

// Up to 100 elements that still hold poison. The whole result is searched, since that needs no
// reference. An 8-bit result is not, since a byte of poison is an ordinary value.
std::vector<Point> unwritten(const Array& array, const Truth& truth) {
  const size_t size = number_type(array.format().type).bytes;
  const std::string poison(size, static_cast<char>(kPoisonByte));
  const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.bytes().size());
  std::vector<Point> points;
  if (size == 1 || bytes.find(poison) == std::string_view::npos) return points;
  for_each_index(array.format().shape, [&](const Index& index) {
    if (is_poison(array.element(index)) && points.size() < 100) {
      points.push_back({index, truth.sum(index)});
    }
  });
  return points;
}

Expected finished(const Truth& truth, const Point& point, double slack) {
  const Expected x = Expected::around(point.sum, slack);
  return truth.finish ? truth.finish(point.index, x) : x;
}

// What is right for an element, in the result's type. Rounding is monotonic, so the ends decide.
Expected stored(const Truth& truth, const Point& point, int32_t type) {
  const double sum = point.sum;
  if (truth.verbatim) return {sum, sum, sum, std::isnan(sum)};
  const Accuracy& accuracy = truth.tolerance.element;
  const double slack =
      std::isfinite(sum) ? std::max(accuracy.absolute, accuracy.relative * std::abs(sum)) : 0;
  const Expected x = finished(truth, point, slack);
  if (type == TILEFOLD_F32) return x;
  return {round_to(type, x.value), round_to(type, x.low), round_to(type, x.high), x.may_be_nan};
}

Fault compare_elements(const Truth& truth, const Result& result, const std::vector<Point>& points) {
  const Format& format = result.array.format();
  const double stored_nan = round_to(format.type, NAN);
  std::string first;
  size_t wrong = 0;
  for (const Point& point : points) {
    const double value = result.array.at(point.index);
    if (!truth.finish && value == point.sum) continue;
    const Expected expected = stored(truth, point, format.type);
    if (expected.admits(value) || (expected.may_be_nan && value == stored_nan) || wrong++ > 0) {
      continue;
    }
    first = fmt::format("{}[{}] is {:.10g}, expected {:.10g}", result.name,
                        fmt::join(std::span(point.index).first(format.shape.size()), ","), value,
                        expected.value);
    if (expected.low < expected.high) {
      first += fmt::format(" (from {:.10g} to {:.10g})", expected.low, expected.high);
    }
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{}; {} of {} checked are wrong", first, wrong, points.size());
}

// Checks the L2 error. It may be as large as if every sum were off by the limit times the sums'
// root mean square. Without post-ops that is the relative L2 error; with them, it is carried
// through them.
Fault compare_norm(const Truth& truth, const Result& result, const std::vector<Point>& points) {
  const double limit = truth.tolerance.l2;
  double squares = 0;
  for (const Point& point : points) squares += point.sum * point.sum;
  double scale = std::sqrt(squares / static_cast<double>(points.size()));
  // A few sums may all be small by chance.
  if (points.size() < 32) scale = std::max(scale, truth.tolerance.typical);

  double error = 0;
  double allowed = 0;
  for (const Point& point : points) {
    const Expected expected = finished(truth, point, limit * scale);
    const double off = result.array.at(point.index) - expected.value;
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
  points.reserve(static_cast<size_t>(std::min(budget, element_count(shape))));
  for_each_sampled(shape, budget, [&](const Index& index) {
    points.push_back({index, truth.sum(index)});
  });
  return points;
}

Fault compare(const Result& result, const Truth& truth, const std::vector<Point>& sample) {
  const Format& format = result.array.format();
  Fault fault = compare_elements(truth, result, sample);
  if (!fault && std::ssize(sample) < element_count(format.shape)) {
    fault = compare_elements(truth, result, unwritten(result.array, truth));
  }
  // Rounding to 16 bits would swamp the norm.
  const bool has_norm = truth.tolerance.l2 > 0 && format.type == TILEFOLD_F32;
  return fault || !has_norm ? fault : compare_norm(truth, result, sample);
}

}  // namespace tilefold::cli

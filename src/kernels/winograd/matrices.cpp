#include "kernels/winograd/matrices.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using Row = std::vector<Rational>;

// Gives the interpolation points other than infinity. A point is followed by its negative, so that
// the two can share their work. For six inputs, 5/8 and 3/2 give less than half the rounding error
// of the usual 1 and 2.
Row interpolation_points(int inputs, bool whole) {
  switch (inputs) {
    case 4: return {0, 1, -1};
    case 5: return {{3, 8}, {-3, 8}, {5, 4}, {-5, 4}};
    case 6: return whole ? Row{0, 1, -1, 2, -2} : Row{0, {5, 8}, {-5, 8}, {3, 2}, {-3, 2}};
    case 7: return {{1, 4}, {-1, 4}, {7, 8}, {-7, 8}, {7, 4}, {-7, 4}};
    case 8: return {0, 1, -1, 2, -2, {1, 2}, {-1, 2}};
    default: throw std::logic_error("no interpolation points for a Winograd tile of this size");
  }
}

// Gives the coefficients, lowest first, of the product of (x - p) over all points but `left_out`.
Row vanishing_polynomial(const Row& points, size_t left_out) {
  Row coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t j = 0; j < points.size(); ++j) {
    if (j == left_out) continue;
    for (size_t i = points.size(); i > 0; --i) {
      coefficients[i] = coefficients[i - 1] + -points[j] * coefficients[i];
    }
    coefficients[0] = -points[j] * coefficients[0];
  }
  return coefficients;
}

// Gives the row that evaluates a polynomial of `terms` coefficients at point j, or after the last
// point at infinity, which picks its highest coefficient.
Row evaluation(const Row& points, size_t j, int terms) {
  Row row(terms);
  if (j == points.size()) {
    row.back() = 1;
  } else {
    for (int i = 0; i < terms; ++i) row[i] = i == 0 ? 1 : row[i - 1] * points[j];
  }
  return row;
}

// Clears G's denominators. A row that then grows too large leaves its factors of 2 to A.
void make_whole(WinogradMatrices& matrices) {
  constexpr int64_t kMostGain = 15;  // 15 * 15 * 128 fits 16 bits.
  for (const Row& row : matrices.weights) {
    for (const Rational& entry : row)
      matrices.scale = std::lcm(matrices.scale, entry.denominator());
  }
  for (size_t j = 0; j < matrices.weights.size(); ++j) {
    int64_t gain = 0;
    for (Rational& entry : matrices.weights[j]) {
      entry = entry * matrices.scale;
      gain += std::abs(entry.numerator());
    }
    const auto excess = static_cast<int64_t>(std::bit_ceil(uint64_t(ceil_div(gain, kMostGain))));
    for (Rational& entry : matrices.weights[j]) entry = entry / excess;
    for (Row& row : matrices.output) row[j] = row[j] * excess;
  }
}

}  // namespace

Rational::Rational(int64_t numerator, int64_t denominator) {
  const int64_t divisor = std::gcd(numerator, denominator) * (denominator < 0 ? -1 : 1);
  numerator_ = numerator / divisor;
  denominator_ = denominator / divisor;
}

Rational operator+(const Rational& a, const Rational& b) {
  return {a.numerator_ * b.denominator_ + b.numerator_ * a.denominator_,
          a.denominator_ * b.denominator_};
}

Rational operator-(const Rational& a) {
  Rational negated = a;
  negated.numerator_ = -a.numerator_;
  return negated;
}

Rational operator*(const Rational& a, const Rational& b) {
  return {a.numerator_ * b.numerator_, a.denominator_ * b.denominator_};
}

Rational operator/(const Rational& a, const Rational& b) {
  return {a.numerator_ * b.denominator_, a.denominator_ * b.numerator_};
}

Matrix transposed(const Matrix& matrix) {
  Matrix columns(matrix[0].size());
  for (const Row& row : matrix) {
    for (size_t j = 0; j < row.size(); ++j) columns[j].push_back(row[j]);
  }
  return columns;
}

double squares(const Row& row) {
  double sum = 0;
  for (const Rational& entry : row) sum += std::pow(entry.to_float(), 2);
  return sum;
}

// Toom-Cook multiplication, transposed: evaluate at the points, and interpolate by Lagrange.
WinogradMatrices winograd_matrices(int outputs, int taps, bool whole) {
  if (outputs == 1 && taps == 1) return {{{1}}, {{1}}, {{1}}};
  const Row points = interpolation_points(outputs + taps - 1, whole);
  WinogradMatrices matrices{{}, {}, Matrix(outputs)};
  for (size_t j = 0; j <= points.size(); ++j) {
    matrices.input.push_back(vanishing_polynomial(points, j));

    Rational divisor = 1;
    for (size_t other = 0; j < points.size() && other < points.size(); ++other) {
      if (other != j) divisor = divisor * (points[j] + -points[other]);
    }
    matrices.weights.push_back(evaluation(points, j, taps));
    for (Rational& entry : matrices.weights.back()) entry = entry / divisor;

    const Row column = evaluation(points, j, outputs);
    for (int i = 0; i < outputs; ++i) matrices.output[i].push_back(column[i]);
  }
  if (whole) make_whole(matrices);
  return matrices;
}

// Each position's rounding error is in proportion to its products, and they are independent.
double rounding_gain(const WinogradMatrices& matrices) {
  const Matrix columns = transposed(matrices.output);
  double variance = 0;
  for (size_t j = 0; j < columns.size(); ++j) {
    variance += squares(matrices.input[j]) * squares(matrices.weights[j]) * squares(columns[j]);
  }
  return std::sqrt(variance / double(columns[0].size() * matrices.weights[0].size()));
}

double product_energy(const WinogradMatrices& matrices) {
  double energy = 0;
  for (size_t j = 0; j < matrices.input.size(); ++j) {
    energy += squares(matrices.input[j]) * squares(matrices.weights[j]);
  }
  return energy / double(matrices.weights[0].size());
}

}  // namespace tilefold::impl

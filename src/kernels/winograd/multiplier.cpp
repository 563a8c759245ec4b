#include "kernels/winograd/multiplier.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilefold::impl {
namespace {

// Whether `second` is `first` with its odd entries negated, as for the points p and -p.
bool mirrors(const std::vector<Rational>& first, const std::vector<Rational>& second) {
  for (size_t i = 0; i < first.size(); ++i) {
    if (second[i] != (i % 2 == 0 ? first[i] : -first[i])) return false;
  }
  return true;
}

}  // namespace

void Multiplier::apply(const Matrix& matrix, const std::vector<Vec>& inputs,
                       const Sink& sink) const {
  if (matrix.size() < inputs.size()) {
    apply_by_column_pairs(matrix, inputs, sink);
  } else {
    apply_by_row_pairs(matrix, inputs, sink);
  }
}

void Multiplier::apply_by_row_pairs(const Matrix& matrix, const std::vector<Vec>& inputs,
                                    const Sink& sink) const {
  for (int64_t i = 0; i < std::ssize(matrix); ++i) {
    const std::vector<Rational>& row = matrix[i];
    if (i + 1 == std::ssize(matrix) || row.size() == 1 || !mirrors(row, matrix[i + 1])) {
      sink(i, dot(row, inputs));
      continue;
    }
    Rational scale;  // Taken out of the odd part, which then starts without a multiplication.
    for (size_t j = 1; j < row.size(); j += 2) scale = row[j] == 0 ? scale : row[j];
    std::vector<Rational> even(row.size());
    std::vector<Rational> odd(row.size());
    for (size_t j = 0; j < row.size(); ++j) {
      (j % 2 == 0 ? even[j] : odd[j]) = j % 2 == 0 ? row[j] : row[j] / scale;
    }
    const Vec even_part = dot(even, inputs);
    Vec odd_part = dot(odd, inputs);
    if (arithmetic_ == Arithmetic::split && scale != 1 && scale != -1) {
      odd_part = multiple(std::exchange(scale, 1), odd_part);
    }
    sink(i, add_multiple(even_part, scale, odd_part));
    sink(++i, add_multiple(even_part, -scale, odd_part));
  }
}

void Multiplier::apply_by_column_pairs(Matrix matrix, const std::vector<Vec>& inputs,
                                       const Sink& sink) const {
  const Matrix columns = transposed(matrix);
  std::array by_parity{inputs, inputs};
  for (size_t j = 0; j + 1 < inputs.size(); ++j) {
    if (!mirrors(columns[j], columns[j + 1])) continue;
    by_parity[0][j] = add_multiple(inputs[j], 1, inputs[j + 1]);
    by_parity[1][j] = add_multiple(inputs[j], -1, inputs[j + 1]);
    ++j;
    for (auto& row : matrix) row[j] = 0;
  }
  for (int64_t i = 0; i < std::ssize(matrix); ++i) sink(i, dot(matrix[i], by_parity[i % 2]));
}

jit::Vec Multiplier::dot(const std::vector<Rational>& row, const std::vector<Vec>& inputs) const {
  auto first = std::ranges::find(row, Rational(1));
  if (first == row.end()) first = std::ranges::find_if(row, [](auto& c) { return c != 0; });
  if (first == row.end()) return k_.variable(0.F);
  const auto start = static_cast<size_t>(first - row.begin());
  Vec sum = *first == 1 ? inputs[start] : multiple(*first, inputs[start]);
  for (size_t j = 0; j < row.size(); ++j) {
    if (j != start && row[j] != 0) sum = add_multiple(sum, row[j], inputs[j]);
  }
  return sum;
}

jit::Vec Multiplier::multiple(const Rational& factor, Vec value) const {
  if (!integers_) return value * factor.to_float();
  const auto bits = static_cast<uint32_t>(factor.numerator());
  return std::has_single_bit(bits) ? shift_left(value, std::countr_zero(bits))
                                   : bit_mul(value, bits);
}

jit::Vec Multiplier::add_multiple(Vec sum, const Rational& factor, Vec value) const {
  if (factor == 1) return integers_ ? bit_add(sum, value) : sum + value;
  if (factor == -1) return integers_ ? bit_sub(sum, value) : sum - value;
  if (integers_) return bit_add(sum, multiple(factor, value));
  if (arithmetic_ == Arithmetic::split) return sum + multiple(factor, value);
  return fma(value, k_.constant(factor.to_float()), sum);
}

}  // namespace tilefold::impl

#include "onnx/graph/number.hpp"

#include <algorithm>
#include <atomic>
#include <functional>

namespace tilefold::onnx {

Number::Number(int64_t value) : value_(std::clamp(value, -kLargest, kLargest)) {}

Number::Number(Size size) : Number(unknown(1)) { size_ = size; }

Number Number::unknown(int64_t guess) {
  static std::atomic<uint64_t> symbols;
  Number number = guess;
  number.symbol_ = ++symbols;
  return number;
}

template <class Operation>
Number Number::combine(const Number& a, const Number& b, int64_t value, Operation on_sizes) {
  if (a.size_ || b.size_) return Number(on_sizes(a.size(), b.size()));
  return a.is_sure() && b.is_sure() ? Number(value) : unknown(value);
}

Number operator+(const Number& a, const Number& b) {
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  return Number::combine(a, b, a.value_ + b.value_, std::plus());
}

Number operator-(const Number& a, const Number& b) {
  return b.is(0) ? a : Number::combine(a, b, a.value_ - b.value_, std::minus());
}

Number operator*(const Number& a, const Number& b) {
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  const bool fits = a.value_ == 0 || std::abs(b.value_) <= Number::kLargest / std::abs(a.value_);
  return Number::combine(a, b, fits ? a.value_ * b.value_ : Number::kLargest, std::multiplies());
}

Number operator/(const Number& a, const Number& b) {
  if (b.is(1)) return a;
  if (b.value_ == 0)
    return Number::combine(a, b.is_sure() ? Number::unknown(0) : b, 0, std::divides());
  const bool was_rounded_up = a.value_ % b.value_ != 0 && (a.value_ < 0) != (b.value_ < 0);
  return Number::combine(a, b, a.value_ / b.value_ - (was_rounded_up ? 1 : 0), std::divides());
}

Number min(const Number& a, const Number& b) {
  if (b.is(Number::kLargest)) return a;
  return Number::combine(a, b, std::min(a.value_, b.value_),
                         [](Size left, Size right) { return min(left, right); });
}

Number max(const Number& a, const Number& b) {
  return Number::combine(a, b, std::max(a.value_, b.value_),
                         [](Size left, Size right) { return max(left, right); });
}

Number truth(const Number& number) { return min(max(number, 0 - number), 1); }

Number product(const Numbers& numbers) {
  Number result = 1;
  for (const Number& number : numbers) result = result * number;
  return result;
}

Numbers part(const Numbers& numbers, size_t begin, size_t end) {
  end = std::min(end, numbers.size());
  return {numbers.data() + std::min(begin, end), numbers.data() + end};
}

Numbers joined(Numbers first, const Numbers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool are_sure(const Numbers& numbers) { return std::ranges::all_of(numbers, &Number::is_sure); }

bool are_same(const Numbers& a, const Numbers& b) { return std::ranges::equal(a, b, &Number::is); }

Integers guesses(const Numbers& numbers) {
  Integers result(numbers.size());
  std::ranges::transform(numbers, result.begin(), &Number::guess);
  return result;
}

std::vector<Size> sizes_of(const Numbers& numbers) {
  std::vector<Size> result(numbers.size(), 0);
  std::ranges::transform(numbers, result.begin(), &Number::size);
  return result;
}

Numbers broadcast(const Numbers& a, const Numbers& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Numbers result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Number& extent = result[a.size() - b.size() + axis];
    const Number& other = b[axis];
    if (other.is(1) || other.is(extent)) continue;
    if (extent.is(1) || other.is_sure()) {
      extent = other;
    } else if (!extent.is_sure()) {
      extent = max(extent, other);
    }
  }
  return result;
}

}  // namespace tilefold::onnx

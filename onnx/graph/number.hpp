// An extent, or any other whole number that follows from extents.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold::onnx {

// The same arithmetic serves twice. While the graph is studied, a number that depends on the call
// is a symbol with a guess at its value. While a network is built, it is one of the network's
// Sizes.
class Number {
 public:
  // Larger numbers are cut to this. Only the end of a slice is ever so large.
  static constexpr int64_t kLargest = int64_t{1} << 48;

  Number(int64_t value);
  explicit Number(Size size);
  static Number unknown(int64_t guess);

  bool is_sure() const { return symbol_ == 0; }
  int64_t guess() const { return value_; }
  Size size() const { return size_.value_or(value_); }

  // Whether the two are equal in every call.
  bool is(const Number& other) const { return symbol_ == other.symbol_ && value_ == other.value_; }

  // Division rounds down, as a Size's does.
  friend Number operator+(const Number& a, const Number& b);
  friend Number operator-(const Number& a, const Number& b);
  friend Number operator*(const Number& a, const Number& b);
  friend Number operator/(const Number& a, const Number& b);
  friend Number min(const Number& a, const Number& b);
  friend Number max(const Number& a, const Number& b);

 private:
  template <class Operation>
  static Number combine(const Number& a, const Number& b, int64_t value, Operation on_sizes);

  int64_t value_;
  uint64_t symbol_ = 0;
  std::optional<Size> size_;
};

using Numbers = std::vector<Number>;
using Integers = std::vector<int64_t>;

// Gives 1 for a number that is not 0, and otherwise 0.
Number truth(const Number& number);

Number product(const Numbers& numbers);
Numbers part(const Numbers& numbers, size_t begin, size_t end = SIZE_MAX);
Numbers joined(Numbers first, const Numbers& second);
bool are_sure(const Numbers& numbers);
bool are_same(const Numbers& a, const Numbers& b);
Integers guesses(const Numbers& numbers);
std::vector<Size> sizes_of(const Numbers& numbers);

// Gives the shape of a result by NumPy's rule.
Numbers broadcast(const Numbers& a, const Numbers& b);

}  // namespace tilefold::onnx

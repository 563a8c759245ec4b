// A problem is a matrix multiplication in the form that suits the GEMM, whose vectors lie along the
// output's rows.
#pragma once

#include <vector>

#include "ops/core/call.hpp"
#include "ops/core/pixels.hpp"

namespace tilefold::impl::matmul {

// The layout of a batch of matrices, as strides in elements.
struct Matrices {
  Point batch{};
  int64_t row = 0;
  int64_t column = 0;
  Type type = Type::f32;

  void* at(void* data, const Point& item, int64_t row_index, int64_t column_index) const {
    int64_t offset = row_index * row + column_index * column;
    for (int axis = 0; axis < kAxes; ++axis) offset += item[axis] * batch[axis];
    return moved(data, offset * size_of(type));
  }
};

struct Problem {
  // The call must be valid, and its output must have elements.
  Problem(const Call& call, int lanes);

  Point batch{1, 1, 1, 1};
  int64_t rows;
  int64_t depth;
  int64_t columns;

  Matrices left;
  Matrices right;
  std::vector<Matrices> results;  // The output, and then the post-ops' operands.

  // It finds the product's transpose, so `left` is the call's weights and `right` its input.
  bool is_transposed = false;

 private:
  void transpose();
  void stack_rows();
};

}  // namespace tilefold::impl::matmul

#include "ops/matmul/problem.hpp"

#include <algorithm>
#include <utility>

namespace tilefold::impl::matmul {
namespace {

Matrices matrices_of(const Tensor& tensor) {
  const int leading = tensor.shape.rank - 2;
  Matrices matrices{{}, tensor.strides[leading], tensor.strides[leading + 1], tensor.type};
  std::copy_n(tensor.strides.begin(), leading, matrices.batch.begin());
  return matrices;
}

}  // namespace

Problem::Problem(const Call& call, int lanes)
    : rows(call.output.shape[call.output.shape.rank - 2]),
      depth(call.input.shape[call.input.shape.rank - 1]),
      columns(call.output.shape[call.output.shape.rank - 1]),
      left(matrices_of(call.input)),
      right(matrices_of(call.given_weights())),
      results{matrices_of(call.output)} {
  std::copy_n(call.output.shape.extents.begin(), call.output.shape.rank - 2, batch.begin());
  for (const Tensor& operand : call.operands) results.push_back(matrices_of(operand));
  const bool has_contiguous_rows = results[0].column == 1 && columns > 1;
  if (!has_contiguous_rows && results[0].row == 1 && rows >= std::min<int64_t>(columns, lanes)) {
    transpose();
  }
  stack_rows();
  if (depth == 1) left.column = 1;
  if (columns > 1) return;
  for (Matrices& result : results) result.column = 1;
}

void Problem::transpose() {
  is_transposed = true;
  std::swap(rows, columns);
  std::swap(left, right);
  std::swap(left.row, left.column);
  std::swap(right.row, right.column);
  for (Matrices& result : results) std::swap(result.row, result.column);
}

// Matrices that share their right-hand side and follow one another are one with more rows.
void Problem::stack_rows() {
  for (int axis = kAxes - 1; axis >= 0; --axis) {
    if (batch[axis] == 1 || right.batch[axis] != 0) continue;
    if (rows == 1) {
      left.row = left.batch[axis];
      for (Matrices& result : results) result.row = result.batch[axis];
    }
    const auto follows = [&](const Matrices& one) { return one.batch[axis] == one.row * rows; };
    if (follows(left) && std::ranges::all_of(results, follows)) {
      rows *= std::exchange(batch[axis], 1);
    }
  }
}

}  // namespace tilefold::impl::matmul

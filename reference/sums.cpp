#include "reference/sums.hpp"

#include <cmath>
#include <utility>

#include "reference/rearrange.hpp"

namespace tilefold::reference {
namespace {

void add_to_sum(Estimate& sum, double term) {
  sum.value += term;
  sum.slack += 1e-6 * std::abs(term);
}

}  // namespace

Formula reduction_of(const View& input, int32_t kind, const std::vector<size_t>& axes) {
  Shape shape = input.shape;
  Shape summed(shape.size(), 1);
  for (const size_t axis : axes) std::swap(shape[axis], summed[axis]);
  const auto count = static_cast<double>(kind == TILEFOLD_REDUCE_MEAN ? element_count(summed) : 1);
  const auto at = [=](const Index& index) {
    Estimate sum;
    for_each_index(summed, [&](Index term) {
      for (size_t axis = 0; axis < shape.size(); ++axis) term[axis] += index[axis];
      add_to_sum(sum, input[term]);
    });
    return Estimate{sum.value / count, sum.slack / count};
  };
  return {shape, at};
}

Formula matmul_of(const View& left, const View& right) {
  const auto batch_of = [](const View& view) {
    return Shape(view.shape.begin(), view.shape.end() - 2);
  };
  const Shape batch = broadcast_shape(batch_of(left), batch_of(right));
  const auto matrices = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const int64_t rows = left.shape[left.shape.size() - 2];
  const int64_t depth = left.shape.back();
  const int64_t columns = right.shape.back();
  const auto at = [a = broadcast_to(left, matrices(rows, depth)),
                   b = broadcast_to(right, matrices(depth, columns)), row_axis = batch.size(),
                   depth](const Index& index) {
    Estimate sum;
    Index in_a = index;
    Index in_b = index;
    for (int64_t k = 0; k < depth; ++k) {
      in_a[row_axis + 1] = in_b[row_axis] = k;
      add_to_sum(sum, double{a[in_a]} * b[in_b]);
    }
    return sum;
  };
  return {matrices(rows, columns), at};
}

}  // namespace tilefold::reference

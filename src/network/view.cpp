#include "network/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace tilefold::impl::network {
namespace {

// Neighbouring axes of two shapes that hold the same number of elements.
struct Match {
  Range from;
  Range to;
};

// Cuts two shapes with equally many elements, but not 0, into the shortest matches.
std::vector<Match> matches_of(const Shape& from, const Shape& to) {
  std::vector<Match> matches;
  for (int i = 0, j = 0; i < from.rank;) {
    Match& match = matches.emplace_back(Match{{i}, {j}});
    int64_t left = from[i++];
    for (int64_t right = 1; left != right;) {
      if (left < right) {
        left *= from[i++];
      } else {
        right *= to[j++];
      }
    }
    match.from.end = i;
    match.to.end = j;
  }
  return matches;
}

}  // namespace

Order channels_last(int rank) {
  Order order = kRowMajor;
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.begin() + rank);
  return order;
}

// An axis that is never stepped along says nothing, and stays where it is.
Order order_of(const Tensor& tensor) {
  Order order = kRowMajor;
  const auto step = [&](int place) { return std::abs(tensor.strides[order[place]]); };
  for (int outer = 0; outer < tensor.shape.rank; ++outer) {
    for (int inner = outer + 1; inner < tensor.shape.rank && step(outer) != 0; ++inner) {
      if (step(inner) > step(outer)) std::swap(order[outer], order[inner]);
    }
  }
  return order;
}

Order inverse(const Order& order) {
  Order result{};
  for (int place = 0; place < kMaxRank; ++place) result[order[place]] = place;
  return result;
}

Tensor dense(const Shape& shape, Type type, const Order& order) {
  Tensor tensor{.shape = shape, .type = type};
  int64_t stride = 1;
  for (int place = shape.rank - 1; place >= 0; --place) {
    if (shape[order[place]] <= 1) continue;
    tensor.strides[order[place]] = stride;
    stride = capped_product(stride, shape[order[place]]);
  }
  return tensor;
}

Shape permuted(const Shape& shape, const Order& axes) {
  Shape result{shape.rank};
  for (int axis = 0; axis < shape.rank; ++axis) result.extents[axis] = shape[axes[axis]];
  return result;
}

Shape with_rank(const Shape& shape, int rank) {
  Shape result{rank};
  std::fill_n(result.extents.begin(), rank - shape.rank, 1);
  std::copy_n(shape.extents.begin(), shape.rank, result.extents.begin() + (rank - shape.rank));
  return result;
}

View View::permuted(const Order& axes) const {
  View view = *this;
  view.tensor.shape = network::permuted(shape(), axes);
  view.tensor.strides = network::permuted({shape().rank, tensor.strides}, axes).extents;
  return view;
}

View View::sliced(int axis, const Run& run) const {
  View view = *this;
  if (run.count > 0) view.offset += run.start * tensor.strides[axis] * size_of(tensor.type);
  view.tensor.shape.extents[axis] = run.count;
  view.tensor.strides[axis] = run.count > 1 ? tensor.strides[axis] * run.step : 0;
  return view;
}

View View::broadcast_to(const Shape& shape) const {
  View view = *this;
  view.tensor.shape = shape;
  view.tensor.strides = {};
  std::copy_n(tensor.strides.begin(), tensor.shape.rank,
              view.tensor.strides.begin() + (shape.rank - tensor.shape.rank));
  return view;
}

std::optional<View> View::reshaped(const Shape& shape) const {
  View view = *this;
  view.tensor.shape = shape;
  view.tensor.strides = {};
  if (shape.elements() == 0) return view;
  for (const auto& [from, to] : matches_of(tensor.shape, shape)) {
    // The axes of a match must step through memory as one.
    int64_t unit = 0;
    int64_t inside = 1;
    for (auto axis = static_cast<int>(from.end) - 1; axis >= from.begin; --axis) {
      if (inside == 1) unit = tensor.strides[axis];
      if (tensor.shape[axis] > 1 && tensor.strides[axis] != unit * inside) return std::nullopt;
      inside *= tensor.shape[axis];
    }
    for (auto axis = static_cast<int>(to.end) - 1; axis >= to.begin; --axis) {
      if (shape[axis] > 1) view.tensor.strides[axis] = unit;
      unit *= shape[axis];
    }
  }
  return view;
}

Order View::order_for_reshaping(const Shape& shape) const {
  std::array<int64_t, kMaxRank> least_step{};  // In each axis's match.
  for (const Match& match : matches_of(tensor.shape, shape)) {
    int64_t least = kHuge;
    for (int64_t axis = match.from.begin; axis < match.from.end; ++axis) {
      if (tensor.strides[axis] != 0) least = std::min(least, std::abs(tensor.strides[axis]));
    }
    std::fill_n(least_step.begin() + match.from.begin, match.from.size(), least);
  }
  Order order = kRowMajor;
  std::ranges::stable_sort(order, {}, [&](int axis) { return -least_step[axis]; });
  return order;
}

}  // namespace tilefold::impl::network

// Sums, means, maxima and minima along axes.
#include <algorithm>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

using Reduce = Value (Network::*)(Value, const Dims&, bool);

Translator reduction(Reduce reduce, const std::optional<PostOp>& before = {},
                     const std::optional<PostOp>& after = {}) {
  return {[=](Node& node) {
    const Integers axes = reduced_axes(node);
    const bool keeps_axes = node.integer("keepdims", 1) != 0;
    define(node, reduced_shape(node.input().shape(), axes, keeps_axes),
           [=, &node](Builder& builder) {
             Value x = builder.value(node.input());
             if (before) x = x.apply(*before);
             if (!axes.empty()) x = (builder.network().*reduce)(x, axes, keeps_axes);
             return after ? x.apply(*after) : x;
           });
  }};
}

Value maximum(Builder& builder, Value x, const Numbers& shape, const Integers& axes) {
  Network& network = builder.network();
  if (axes[0] >= 2) {
    Integers window(shape.size() - 2, 1);
    for (const int64_t axis : axes) window[static_cast<size_t>(axis) - 2] = kWholeAxis;
    return network.pool(x, PoolKind::max, window, {.stride = 1});
  }
  Integers order;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) order.push_back(axis);
  }
  order.insert(order.end(), axes.begin(), axes.end());
  Number length = 1;
  for (const int64_t axis : axes) length = length * shape[static_cast<size_t>(axis)];
  const Numbers rows{1, product(reduced_shape(shape, axes, false)), length};
  return network.pool(network.reshape(network.transpose(x, order), sizes_of(rows)), PoolKind::max,
                      kWholeAxis);
}

// It is pooling, which takes no empty axis. Only an image's axes are trusted never to be empty.
Translator extreme(bool is_least) {
  return {[is_least](Node& node) {
    const Integers axes = reduced_axes(node);
    const bool keeps_axes = node.integer("keepdims", 1) != 0;
    define(node, reduced_shape(node.input().shape(), axes, keeps_axes),
           [=, &node](Builder& builder) {
             const Value x = builder.value(node.input());
             if (axes.empty()) return x;
             const Numbers shape = builder.shape(node.input());
             const Value y = is_least ? maximum(builder, x * -1, shape, axes) * -1
                                      : maximum(builder, x, shape, axes);
             return builder.network().reshape(y, sizes_of(reduced_shape(shape, axes, keeps_axes)));
           });
    for (const int64_t axis : axes) {
      const Number& extent = node.input().shape()[static_cast<size_t>(axis)];
      require(extent.is_sure() ? extent.guess() > 0 : axes[0] >= 2, "its axes may be empty");
    }
  }};
}

}  // namespace

Integers reduced_axes(const Node& node) {
  const size_t rank = node.input().rank();
  Integers axes = node.has_input(1) ? node.input(1).integers() : Integers();
  for (int64_t& axis : axes) axis = static_cast<int64_t>(axis_within(axis, rank));
  if (axes.empty() && node.integer("noop_with_empty_axes", 0) == 0) {
    while (axes.size() < rank) axes.push_back(std::ssize(axes));
  }
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "it names an axis twice");
  return axes;
}

Numbers reduced_shape(const Numbers& shape, const Integers& axes, bool keeps_axes) {
  Numbers result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) {
      result.push_back(shape[static_cast<size_t>(axis)]);
    } else if (keeps_axes) {
      result.emplace_back(1);
    }
  }
  return result;
}

Translators reduction_translators() {
  return {
      {"ReduceL1", reduction(&Network::sum, PostOp::abs())},
      {"ReduceL2", reduction(&Network::sum, PostOp::square(), PostOp::sqrt())},
      {"ReduceLogSum", reduction(&Network::sum, {}, PostOp::log())},
      {"ReduceMax", extreme(false)},
      {"ReduceMean", reduction(&Network::mean)},
      {"ReduceMin", extreme(true)},
      {"ReduceSum", reduction(&Network::sum)},
      {"ReduceSumSquare", reduction(&Network::sum, PostOp::square())},
  };
}

}  // namespace tilefold::onnx

// Pooling over windows and over whole images.
#include <algorithm>

#include "onnx/operators/operators.hpp"
#include "onnx/operators/window.hpp"

namespace tilefold::onnx {
namespace {

using Pooler = std::function<Value(Builder&, Value)>;

// Gives the output's shape, and the function that pools a value.
std::pair<Numbers, Pooler> sliding(const Node& node, PoolKind kind) {
  Window window(node, node.integers("kernel_shape"));
  const Numbers& input = node.input().shape();
  const bool rounds_up = node.integer("ceil_mode", 0) != 0;
  // ONNX Runtime rounds up there, but the specification does not.
  require(!rounds_up || node.text("auto_pad", "") != "VALID", "it has ceil_mode and auto_pad");
  window.settle(input);
  const bool is_dense_max = kind == PoolKind::max && window.dilation == Integers(window.axes(), 1);
  require(!window.is_same || is_dense_max || kind == PoolKind::average_with_padding,
          "its auto_pad depends on a size that is not known");
  const Numbers shape = window.output_shape(input, input[1], rounds_up);
  require(kind != PoolKind::average_with_padding || !rounds_up ||
              window.stride == Integers(window.axes(), 1) ||
              are_same(shape, window.output_shape(input, input[1], false)),
          "runtimes differ on whether what ceil_mode adds counts as padding");
  return {shape, [=](Builder& builder, Value x) {
            // A window that reaches the padding holds the edge too, so its maximum is the same.
            const PadMode mode = kind == PoolKind::max ? PadMode::replicate : PadMode::zero;
            return builder.network().pool(window.is_same ? window.padded(builder, x, mode) : x,
                                          kind, window.kernel,
                                          {.stride = window.stride,
                                           .padding = window.padding(),
                                           .dilation = window.dilation,
                                           .ceil_mode = rounds_up && !window.is_same});
          }};
}

std::pair<Numbers, Pooler> global(const Node& node, PoolKind kind) {
  const Numbers& input = node.input().shape();
  require(input.size() > 2, "it needs one to three spatial axes");
  return {
      joined(part(input, 0, 2), Numbers(input.size() - 2, 1)),
      [kind](Builder& builder, Value x) { return builder.network().pool(x, kind, kWholeAxis); }};
}

void define_pool(Node& node, const std::pair<Numbers, Pooler>& pooling) {
  define(node, pooling.first, [&node, pool = pooling.second](Builder& builder) {
    return pool(builder, builder.value(node.input()));
  });
}

void average_pool(Node& node) {
  const bool counts_padding = node.integer("count_include_pad", 0) != 0;
  define_pool(node,
              sliding(node, counts_padding ? PoolKind::average_with_padding : PoolKind::average));
}

// `sum` adds up each window.
void define_lp_pool(Node& node, const Numbers& shape, const Pooler& sum) {
  const auto p = static_cast<float>(node.integer("p", 2));
  require(p >= 1, "its attributes do not fit together");
  define(node, shape, [&node, sum, p](Builder& builder) {
    const Value powers = builder.value(node.input()).apply(PostOp::abs()).apply(PostOp::pow(p));
    return sum(builder, powers).apply(PostOp::pow(1 / p));
  });
}

void lp_pool(Node& node) {
  require(node.integer("ceil_mode", 0) == 0, "Tilefold does not have it with ceil_mode");
  const auto [shape, average] = sliding(node, PoolKind::average_with_padding);
  const auto count = static_cast<float>(Dims(node.integers("kernel_shape")).product());
  define_lp_pool(node, shape, [average = average, count](Builder& builder, Value x) {
    return average(builder, x) * count;
  });
}

void global_lp_pool(Node& node) {
  define_lp_pool(node, global(node, PoolKind::average).first, [](Builder& builder, Value x) {
    Integers axes;
    for (int axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
    return builder.network().sum(x, axes, true);
  });
}

}  // namespace

Translators pooling_translators() {
  return {
      {"AveragePool", {average_pool}},
      {"GlobalAveragePool",
       {[](Node& node) { define_pool(node, global(node, PoolKind::average)); }}},
      {"GlobalLpPool", {global_lp_pool}},
      {"GlobalMaxPool", {[](Node& node) { define_pool(node, global(node, PoolKind::max)); }}},
      {"LpPool", {lp_pool}},
      {"MaxPool", {[](Node& node) { define_pool(node, sliding(node, PoolKind::max)); }, true}},
  };
}

}  // namespace tilefold::onnx

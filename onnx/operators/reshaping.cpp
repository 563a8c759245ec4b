// Operators that give the same elements another shape or order, and those that fill a shape.
#include <algorithm>
#include <numeric>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

// `rule` gives the output's shape from the input's.
void define_reshape(Node& node, const std::function<Numbers(const Numbers&)>& rule) {
  define(node, rule(node.input().shape()), [&node, rule](Builder& builder) {
    return builder.network().reshape(builder.value(node.input()),
                                     sizes_of(rule(builder.shape(node.input()))));
  });
}

// An entry of 0 stands for the input's extent, unless the node says otherwise.
void reshape(Node& node) {
  const bool copies = node.integer("allowzero", 0) == 0;
  const Numbers& input = node.input().shape();
  Numbers shape = listed_sizes(node.input(1));
  for (size_t axis = 0; copies && axis < std::min(shape.size(), input.size()); ++axis) {
    if (shape[axis].is(0)) shape[axis] = input[axis];
  }
  const auto open = std::ranges::find_if(shape, [](const Number& size) { return size.is(-1); });
  if (open != shape.end()) {
    *open = 1;
    Numbers dividend = input;
    Numbers divisor;
    for (const Number& size : shape) {  // What cancels out need not be known.
      const auto same = std::ranges::find_if(dividend, [&](const Number& n) { return n.is(size); });
      if (same == dividend.end()) {
        divisor.push_back(size);
      } else {
        dividend.erase(same);
      }
    }
    *open = product(dividend) / product(divisor);
  } else if (!node.input(1).sizes && !shape.empty()) {
    shape.back() = Number::unknown(product(input).guess());
  }
  define(node, shape, [&node, copies](Builder& builder) {
    const Value x = builder.value(node.input());
    Numbers sizes = builder.sizes(node.input(1));
    for (int axis = 0; copies && axis < std::min<int64_t>(std::ssize(sizes), x.rank()); ++axis) {
      Number& size = sizes[static_cast<size_t>(axis)];
      const Number is_zero = 1 - truth(size);
      if (!is_zero.is(0)) size = size + is_zero * Number(x.extent(axis));
    }
    return builder.network().reshape(x, sizes_of(sizes));
  });
}

void flatten(Node& node) {
  const size_t rank = node.input().rank();
  const int64_t given = node.integer("axis", 1);
  const size_t axis = given == static_cast<int64_t>(rank) ? rank : axis_within(given, rank);
  define_reshape(node, [axis](const Numbers& shape) {
    return Numbers{product(part(shape, 0, axis)), product(part(shape, axis))};
  });
}

void squeeze(Node& node) {
  const Numbers& input = node.input().shape();
  Integers axes;
  if (node.has_input(1)) {
    require(!node.input(1).integers().empty(), "its list of axes is empty");
    axes = reduced_axes(node);
  } else {
    require(are_sure(input), "it has no axes, and its input's size is not known");
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (input[axis].is(1)) axes.push_back(static_cast<int64_t>(axis));
    }
  }
  define_reshape(node, [axes](const Numbers& shape) { return reduced_shape(shape, axes, false); });
}

void unsqueeze(Node& node) {
  Integers axes = node.input(1).integers();
  const size_t rank = node.input().rank() + axes.size();
  for (int64_t& axis : axes) axis = static_cast<int64_t>(axis_within(axis, rank));
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "it names an axis twice");
  define_reshape(node, [axes](Numbers shape) {
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return shape;
  });
}

void transpose(Node& node) {
  const Integers axes = permutation_of(node);
  Numbers shape;
  for (const int64_t axis : axes) shape.push_back(node.input().shape()[static_cast<size_t>(axis)]);
  define(node, shape, [&node, axes](Builder& builder) {
    return builder.network().transpose(builder.value(node.input()), axes);
  });
}

int64_t block_of(const Node& node) {
  const int64_t block = node.integer("blocksize", 1);
  require(node.input().rank() == 4 && 1 <= block && block <= 64, "its blocks are out of range");
  return block;
}

void depth_to_space(Node& node) {
  const int64_t block = block_of(node);
  const Numbers& x = node.input().shape();
  const bool has_channels_first = node.text("mode", "DCR") == "CRD";
  define(node, {x[0], x[1] / (block * block), x[2] * block, x[3] * block},
         [=, &node](Builder& builder) {
           return builder.network().pixel_shuffle(
               builder.value(node.input()), block,
               has_channels_first ? ShuffleOrder::channels_first : ShuffleOrder::channels_last);
         });
}

// The usual way has six axes. With the channels last, a block's row and its channels are one.
void space_to_depth(Node& node) {
  const int64_t block = block_of(node);
  const auto rule = [block](const Numbers& x) {
    return Numbers{x[0], x[1] * (block * block), x[2] / block, x[3] / block};
  };
  define(node, rule(node.input().shape()), [=, &node](Builder& builder) {
    Network& network = builder.network();
    const Numbers input = builder.shape(node.input());
    const std::vector<Size> y = sizes_of(rule(input));
    const Size channels = input[1].size();
    Value x = network.transpose(builder.value(node.input()), {0, 2, 3, 1});
    x = network.transpose(network.reshape(x, {y[0], y[2], block, y[3], channels * block}),
                          {0, 1, 3, 2, 4});
    if (node.text("mode", "DCR") == "CRD") {
      x = network.transpose(network.reshape(x, {y[0], y[2], y[3], block * block, channels}),
                            {0, 1, 2, 4, 3});
    }
    return network.transpose(network.reshape(x, {y[0], y[2], y[3], y[1]}), {0, 3, 1, 2});
  });
}

// Zeros of any shape are the padding of one zero.
Value filled(Builder& builder, const Edge& shape, float number) {
  const float zero = 0;
  Numbers after = builder.sizes(shape);
  for (Number& size : after) size = size - 1;
  Value x = builder.network().constant({&zero, Integers(after.size(), 1)});
  if (!after.empty())
    x = builder.network().pad(x, std::vector<Size>(after.size(), 0), sizes_of(after));
  return number == 0 ? x : x + number;
}

void constant_of_shape(Node& node) {
  define(node, listed_sizes(node.input()), [&node](Builder& builder) {
    return filled(builder, node.input(), node.real("value", 0));
  });
}

void expand(Node& node) {
  define(node, broadcast(node.input().shape(), listed_sizes(node.input(1))),
         [&node](Builder& builder) {
           return filled(builder, node.input(1), 1) * builder.value(node.input());
         });
}

}  // namespace

Integers permutation_of(const Node& transpose) {
  Integers reversed(transpose.input().rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  Integers axes = transpose.integers("perm", reversed);
  require(std::ranges::is_permutation(axes, reversed), "its attributes do not fit together");
  return axes;
}

Translators reshaping_translators() {
  return {
      {"ConstantOfShape", {constant_of_shape}},
      {"DepthToSpace", {depth_to_space, true}},
      {"Expand", {expand}},
      {"Flatten", {flatten, true}},
      {"Reshape", {reshape, true}},
      {"SpaceToDepth", {space_to_depth, true}},
      {"Squeeze", {squeeze, true}},
      {"Transpose", {transpose, true}},
      {"Unsqueeze", {unsqueeze, true}},
  };
}

}  // namespace tilefold::onnx

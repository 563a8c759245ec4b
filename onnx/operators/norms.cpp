// Norms, and softmax.
#include <algorithm>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

using Normalise = std::function<Value(Network&, Value, const NormOptions&)>;

// Inputs 1 and 2 are the scale and the shift. The norm takes them if they are constants of the
// shape that it needs; otherwise they are applied after it, with `trailing_axes` more axes of 1.
void define_norm(Node& node, const Numbers& needed, size_t trailing_axes,
                 const Normalise& normalise) {
  const auto fits = [&](size_t place) {
    if (!node.has_input(place)) return true;
    const Edge& given = node.input(place);
    return given.is_fixed() && given.rank() == needed.size() &&
           are_same(given.shape(), broadcast(needed, given.shape()));
  };
  const bool takes_both = fits(1) && fits(2);
  define(node, node.input().shape(), [=, &node](Builder& builder) {
    const Value x = builder.value(node.input());
    NormOptions options{.epsilon = node.real("epsilon", 1e-5F)};
    if (takes_both) {
      const Constant scale = constant_of(node.input(1));
      const Constant shift = node.has_input(2) ? constant_of(node.input(2)) : scale;
      options.scale = scale.tensor();
      if (node.has_input(2)) options.shift = shift.tensor();
      return normalise(builder.network(), x, options);
    }
    const auto operand = [&](const Edge& edge) {
      const Numbers shape = joined(builder.shape(edge), Numbers(trailing_axes, 1));
      return builder.network().reshape(builder.value(edge), sizes_of(shape));
    };
    const Value y = normalise(builder.network(), x, options) * operand(node.input(1));
    return node.has_input(2) ? y + operand(node.input(2)) : y;
  });
}

size_t spatial_axes(const Node& node, size_t least) {
  require(node.input().rank() >= least + 2, "its input has too few axes");
  return node.input().rank() - 2;
}

void batch_normalization(Node& node) {
  require(node.integer("training_mode", 0) == 0 && node.outputs.size() == 1,
          "it is in training mode");
  require(node.integer("spatial", 1) == 1, "its statistics are for each pixel");
  const Edge& mean = node.input(3);
  const Edge& variance = node.input(4);
  require(mean.is_fixed() && variance.is_fixed(), "its weights are not constants");
  define_norm(node, mean.shape(), spatial_axes(node, 0),
              [&mean, &variance](Network& network, Value x, const NormOptions& options) {
                return network.batch_norm(x, constant_of(mean).tensor(),
                                          constant_of(variance).tensor(), options);
              });
}

void instance_normalization(Node& node) {
  define_norm(node, node.input(1).shape(), spatial_axes(node, 1), &Network::instance_norm);
}

void group_normalization(Node& node) {
  require(node.version >= 21, "before opset 21 its scale is for each group");
  define_norm(node, node.input(1).shape(), spatial_axes(node, 0),
              [groups = node.integer("num_groups", 1)](Network& network, Value x,
                                                       const NormOptions& options) {
                return network.group_norm(x, groups, options);
              });
}

Translator of_last_axes(Value (Network::*norm)(Value, const NormOptions&, int, int)) {
  return {[norm](Node& node) {
    const Numbers& shape = node.input().shape();
    const size_t axis = axis_within(node.integer("axis", -1), shape.size());
    const auto count = static_cast<int>(shape.size() - axis);
    define_norm(node, part(shape, axis), 0,
                [=](Network& network, Value x, const NormOptions& options) {
                  return (network.*norm)(x, options, -count, count);
                });
  }};
}

void local_response_normalization(Node& node) {
  spatial_axes(node, 1);
  define(node, node.input().shape(), [&node](Builder& builder) {
    return builder.network().lrn(builder.value(node.input()), node.integer("size", 1),
                                 {.alpha = node.real("alpha", 1e-4F),
                                  .beta = node.real("beta", 0.75F),
                                  .k = node.real("bias", 1),
                                  .convention = LrnConvention::onnx});
  });
}

// Before opset 13, it takes all the axes from its own on as one.
void softmax_operator(Node& node) {
  const size_t rank = node.input().rank();
  const bool is_old = node.version < 13;
  const size_t axis = axis_within(node.integer("axis", is_old ? 1 : -1), rank);
  define(node, node.input().shape(), [=, &node](Builder& builder) {
    Network& network = builder.network();
    const Value x = builder.value(node.input());
    if (!is_old || axis == rank - 1) return network.softmax(x, static_cast<int>(axis));
    const Numbers shape = builder.shape(node.input());
    const Numbers rows = joined(part(shape, 0, axis), {product(part(shape, axis))});
    return network.reshape(network.softmax(network.reshape(x, sizes_of(rows))), sizes_of(shape));
  });
}

}  // namespace

Translators norm_translators() {
  return {
      {"BatchNormalization", {batch_normalization}},
      {"GroupNormalization", {group_normalization}},
      {"InstanceNormalization", {instance_normalization}},
      {"LRN", {local_response_normalization}},
      {"LayerNormalization", of_last_axes(&Network::layer_norm)},
      {"RMSNormalization", of_last_axes(&Network::rms_norm)},
      {"Softmax", {softmax_operator}},
  };
}

}  // namespace tilefold::onnx

#include "onnx/operators/quantized.hpp"

#include <algorithm>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

// The scales and the zero points of one tensor. Each list has one entry, or one for each place on
// the axis.
struct Grid {
  // The node has the scales at `place`, and after them the zero points.
  Grid(const Node& node, size_t place, int64_t along = 1) {
    const Edge& given = node.input(place);
    require(given.is_fixed() && (!node.has_input(place + 1) || node.input(place + 1).is_fixed()),
            "its scale or its zero point is not a constant");
    require(is_float(given.type) && given.rank() <= 1 && node.integer("block_size", 0) == 0,
            "Tilefold does not have its kind of scale");
    const Constant numbers = constant_of(given);
    scales.assign(numbers.floats().begin(), numbers.floats().end());
    if (node.has_input(place + 1)) {
      const Constant points = constant_of(node.input(place + 1));
      for (size_t i = 0; i < points.shape.product(); ++i)
        zero_points.push_back(integer_at(points, i));
    }
    if (zero_points.empty()) zero_points = {0};
    require(!scales.empty() && std::ranges::min(scales) > 0, "a scale is not positive");
    if (!is_common()) axis = static_cast<int>(axis_within(along, node.input().rank()));
  }

  static int32_t integer_at(const Constant& constant, size_t i) {
    if (constant.type == Type::u8) return static_cast<const uint8_t*>(constant.data)[i];
    if (constant.type == Type::s8) return int32_t{static_cast<const int8_t*>(constant.data)[i]};
    require(constant.type == Type::s32, "Tilefold does not have it for this type");
    return static_cast<const int32_t*>(constant.data)[i];
  }

  bool is_common() const { return scales.size() == 1 && zero_points.size() == 1; }
  bool operator==(const Grid&) const = default;

  Value dequantize(Network& network, Value x) const {
    return network.convert(x, Type::f32, {scales, zero_points}, {}, axis);
  }

  // For sums, which no two programs round alike.
  Value quantize_quickly(Network& network, Value x, Element type) const {
    return network.convert(x, type_of(type), {}, {scales, zero_points}, axis);
  }

  // ONNX divides and rounds before it adds the zero point, which sends ties elsewhere.
  Value quantize(Network& network, Value x, Element type) const {
    Integers shape(static_cast<size_t>(is_common() ? 0 : x.rank() - axis), 1);
    if (!shape.empty()) shape[0] = std::ssize(scales);
    x = is_common() ? x / scales[0] : x / network.constant({scales.data(), shape});
    return network.convert(x.apply(PostOp::round()), type_of(type), {}, {{}, zero_points}, axis);
  }

  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;
};

Grid grid_of(const Node& node) { return {node, 1, node.integer("axis", 1)}; }

// Tilefold's integer weights are signed and have no zero points.
bool is_symmetric(const Edge& weights, const Grid& grid) {
  const int32_t middle = weights.type == Element::u8 ? 128 : 0;
  return is_byte(weights.type) && grid.axis == 0 &&
         std::ranges::count(grid.zero_points, middle) == std::ssize(grid.zero_points);
}

Value integer_conv(Builder& builder, const Convolution& convolution, const Edge& input,
                   const Grid& of_input, const Edge& weights, const Grid& of_weights,
                   const std::optional<ConstTensor>& bias) {
  const Constant stored = constant_of(weights);
  const auto* bytes = static_cast<const uint8_t*>(stored.data);
  std::vector<uint8_t> centred(bytes, bytes + stored.shape.product());
  if (stored.type == Type::u8) {
    for (uint8_t& byte : centred) byte ^= 128U;
  }
  return convolution.emit(builder, builder.value(input), {{centred.data(), Type::s8}, stored.shape},
                          bias, {of_input.scales, of_input.zero_points}, {of_weights.scales});
}

void qlinear_conv(Node& node) {
  const Edge& weights = node.input(3);
  const Convolution convolution(node, weights);
  const Grid of_input(node, 1);
  const Grid of_weights(node, 4, 0);
  const Grid of_output(node, 6);
  const int64_t channels = weights.shape()[0].guess();
  require(of_input.is_common() && of_output.is_common(),
          "Tilefold does not have its kind of scale");
  require(!node.has_input(8) ||
              (node.input(8).is_fixed() && are_same(node.input(8).shape(), {channels})),
          "its weights are not constants");
  define(node, convolution.output_shape(), [=, &node, &weights](Builder& builder) {
    Network& network = builder.network();
    std::vector<float> numbers(static_cast<size_t>(channels));
    if (node.has_input(8)) {
      const Constant sums = constant_of(node.input(8));
      for (size_t i = 0; i < numbers.size(); ++i) {
        const float scale = of_input.scales[0] * of_weights.scales[i % of_weights.scales.size()];
        numbers[i] = static_cast<float>(Grid::integer_at(sums, i)) * scale;
      }
    }
    const ConstTensor bias(numbers.data(), {channels});
    if (is_symmetric(weights, of_weights) && !convolution.writes_padding()) {
      const Value y =
          integer_conv(builder, convolution, node.input(), of_input, weights, of_weights, bias);
      return of_output.quantize_quickly(network, y, node.output().type);
    }
    const Constant stored = constant_of(weights);
    std::vector<float> real(stored.shape.product());
    for (size_t i = 0; i < real.size(); ++i) {
      const size_t channel = i / (real.size() / numbers.size());
      const int32_t zero = of_weights.zero_points[channel % of_weights.zero_points.size()];
      real[i] = static_cast<float>(Grid::integer_at(stored, i) - zero) *
                of_weights.scales[channel % of_weights.scales.size()];
    }
    const Value x = of_input.dequantize(network, builder.value(node.input()));
    const Value y = convolution.emit(builder, x, {real.data(), stored.shape}, bias);
    return of_output.quantize_quickly(network, y, node.output().type);
  });
  node.recipe.multiplies_integers = is_symmetric(weights, of_weights);
}

// ONNX Runtime's quantizer puts these between QLinearConv nodes.
Translator qlinear_binary(PostOp (*step)(const Operand&)) {
  const auto translate = [step](Node& node) {
    const Grid of_left(node, 1);
    const Grid of_right(node, 4);
    const Grid of_output(node, 6);
    require(of_left.is_common() && of_right.is_common() && of_output.is_common(),
            "Tilefold does not have its kind of scale");
    define(node, broadcast(node.input().shape(), node.input(3).shape()),
           [=, &node](Builder& builder) {
             Network& network = builder.network();
             const Value left = of_left.dequantize(network, builder.value(node.input()));
             const Value right = of_right.dequantize(network, builder.value(node.input(3)));
             return of_output.quantize_quickly(network, left.apply(step({}), right),
                                               node.output().type);
           });
  };
  return {translate, true};
}

void dequantize_linear(Node& node) {
  const Edge& input = node.input();
  require(is_byte(input.type) || (input.type == Element::s32 && input.is_fixed()),
          "Tilefold does not have it for this type");
  define(node, input.shape(), [&input, grid = grid_of(node)](Builder& builder) {
    return grid.dequantize(builder.network(), builder.value(input));
  });
}

// Between two equal grids, these can work on the integers.
bool only_moves(const Node& node) {
  constexpr std::array kMovers = {"DepthToSpace", "Flatten", "MaxPool",   "Reshape",
                                  "Slice",        "Squeeze", "Transpose", "Unsqueeze"};
  return node.refusal.empty() && std::ranges::find(kMovers, node.op) != kMovers.end();
}

void recognise_moved_integers(Node& node, const Grid& grid) {
  Node* mover = node.input().producer;
  if (mover == nullptr || !only_moves(*mover) || !node.input().is_used_only_by({&node})) return;
  Node* source = mover->input().made_by("DequantizeLinear");
  if (source == nullptr || !source->output().is_used_only_by({mover}) || !grid.is_common() ||
      grid_of(*source) != grid || source->input().type != node.output().type) {
    return;
  }
  node.recipe.absorbed = {source, mover};
  define(node, node.input().shape(), [source, mover](Builder& builder) {
    builder.set(source->output(), builder.value(source->input()));
    mover->recipe.emit(builder);
    return builder.value(mover->output());
  });
}

void quantize_linear(Node& node) {
  const Edge& input = node.input();
  require(input.type == Element::f32 && node.input(1).type == Element::f32 &&
              node.integer("precision", 0) <= 1 && is_byte(node.output().type),
          "Tilefold does not have it for this type");
  const Grid grid = grid_of(node);
  define(node, input.shape(), [&node, &input, grid](Builder& builder) {
    const Value x = builder.value(input);
    return input.made_by("Conv") != nullptr
               ? grid.quantize_quickly(builder.network(), x, node.output().type)
               : grid.quantize(builder.network(), x, node.output().type);
  });
  recognise_moved_integers(node, grid);
}

}  // namespace

void recognise_integer_conv(Node& node, const Convolution& convolution) {
  Node* input = node.input().made_by("DequantizeLinear");
  const Node* weights = node.input(1).made_by("DequantizeLinear");
  if (input == nullptr || weights == nullptr || !node.input().is_used_only_by({&node}) ||
      (node.has_input(2) && !node.input(2).is_fixed()) || convolution.writes_padding()) {
    return;
  }
  const Grid of_input = grid_of(*input);
  const Grid of_weights = grid_of(*weights);
  if (!of_input.is_common() || !is_symmetric(weights->input(), of_weights)) return;
  node.recipe.absorbed = {input};
  node.recipe.multiplies_integers = true;
  define(node, convolution.output_shape(), [=, &node](Builder& builder) {
    const auto convolve = [&](const std::optional<ConstTensor>& bias) {
      return integer_conv(builder, convolution, input->input(), of_input, weights->input(),
                          of_weights, bias);
    };
    return node.has_input(2) ? convolve(constant_of(node.input(2)).tensor()) : convolve({});
  });
}

Translators quantized_translators() {
  return {
      {"DequantizeLinear", {dequantize_linear}},
      {"QLinearConv", {qlinear_conv, true}},
      {"QuantizeLinear", {quantize_linear, true}},
      {"com.microsoft.QLinearAdd", qlinear_binary(PostOp::add)},
      {"com.microsoft.QLinearMul", qlinear_binary(PostOp::mul)},
  };
}

}  // namespace tilefold::onnx

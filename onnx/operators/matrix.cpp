// Products of matrices.
#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

void require_floats(const Node& node) {
  require(node.input(1).made_by("DequantizeLinear") == nullptr,
          "ONNX Runtime multiplies quantized matrices as integers");
}

Value linear_layer(Builder& builder, Value x, const Edge& matrix, bool has_outputs_first,
                   const std::optional<ConstTensor>& bias = {}) {
  const Constant weights = constant_of(matrix);
  if (has_outputs_first) return builder.network().linear(x, weights.tensor(), bias);
  const Dims& shape = weights.shape;
  return builder.network().linear(
      x, {{weights.data, weights.type}, {shape[1], shape[0]}, {1, shape[1]}}, bias);
}

void gemm(Node& node) {
  const Edge& left = node.input();
  const Edge& right = node.input(1);
  require(left.rank() == 2 && right.rank() == 2, "its inputs are not matrices");
  const bool turns_left = node.integer("transA", 0) != 0;
  const bool turns_right = node.integer("transB", 0) != 0;
  const float alpha = node.real("alpha", 1);
  const float beta = node.has_input(2) ? node.real("beta", 1) : 0;
  const Number columns = right.shape()[turns_right ? 0 : 1];
  define(node, {left.shape()[turns_left ? 1 : 0], columns},
         [=, &node, &left, &right](Builder& builder) {
           const auto matrix = [&](const Edge& edge, bool is_turned) {
             const Value x = builder.value(edge);
             return is_turned ? builder.network().transpose(x, {1, 0}) : x;
           };
           const Value x = matrix(left, turns_left);
           if (right.is_fixed() && alpha == 1 && beta == 1 && node.input(2).is_fixed() &&
               are_same(node.input(2).shape(), {columns})) {
             return linear_layer(builder, x, right, turns_right,
                                 constant_of(node.input(2)).tensor());
           }
           Value y = right.is_fixed() ? linear_layer(builder, x, right, turns_right)
                                      : builder.network().matmul(x, matrix(right, turns_right));
           if (alpha != 1) y = y * alpha;
           if (beta == 0) return y;
           const Value term = builder.value(node.input(2));
           return y + (beta == 1 ? term : term * beta);
         });
  require_floats(node);
}

// A vector is a row on the left and a column on the right, and the result lacks that axis.
Numbers product_shape(const Numbers& left, const Numbers& right) {
  const auto batch = [](const Numbers& shape) {
    return part(shape, 0, std::max<size_t>(shape.size(), 2) - 2);
  };
  Numbers shape = broadcast(batch(left), batch(right));
  if (left.size() > 1) shape.push_back(left[left.size() - 2]);
  if (right.size() > 1) shape.push_back(right.back());
  return shape;
}

void matmul(Node& node) {
  const Edge& left = node.input();
  const Edge& right = node.input(1);
  require(left.rank() > 0 && right.rank() > 0, "its inputs are not matrices");
  define(node, product_shape(left.shape(), right.shape()), [&left, &right](Builder& builder) {
    Network& network = builder.network();
    Value x = builder.value(left);
    if (left.rank() == 1) x = network.reshape(x, {1, x.extent(0)});
    Value y;
    if (right.is_fixed() && right.rank() == 2) {
      y = linear_layer(builder, x, right, false);
    } else {
      const Value other = builder.value(right);
      y = network.matmul(x,
                         right.rank() == 1 ? network.reshape(other, {other.extent(0), 1}) : other);
    }
    if (left.rank() > 1 && right.rank() > 1) return y;
    std::vector<Size> shape;
    for (int axis = 0; axis < y.rank(); ++axis) {
      const bool was_added =
          (axis == y.rank() - 2 && left.rank() == 1) || (axis == y.rank() - 1 && right.rank() == 1);
      if (!was_added) shape.push_back(y.extent(axis));
    }
    return network.reshape(y, shape);
  });
  require_floats(node);
}

}  // namespace

Translators matrix_translators() { return {{"Gemm", {gemm}}, {"MatMul", {matmul}}}; }

}  // namespace tilefold::onnx

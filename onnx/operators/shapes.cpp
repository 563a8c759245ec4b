#include "onnx/operators/shapes.hpp"

#include <algorithm>
#include <cmath>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

bool is_among(const Node& node, std::string_view ops) {
  return ops.find(" " + node.op + " ") != std::string_view::npos;
}

bool keeps_shape(const Node& node) {
  return is_among(node,
                  " Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization Bernoulli Cast CastLike"
                  " Ceil Celu Clip Cos Cosh CumSum DequantizeLinear Dropout DynamicQuantizeLinear"
                  " Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax"
                  " Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log"
                  " LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Not PRelu"
                  " QuantizeLinear RMSNormalization RandomNormalLike RandomUniformLike Reciprocal"
                  " Relu Round ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax"
                  " Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Trilu ");
}

bool slides_window(const Node& node) {
  return is_among(node, " AveragePool Conv ConvInteger ConvTranspose LpPool MaxPool QLinearConv ");
}

bool keeps_rank(const Node& node) {
  return slides_window(node) ||
         is_among(node, " Concat GatherElements GridSample Pad Resize Slice Split Tile TopK ");
}

bool broadcasts(const Node& node) {
  return is_among(node,
                  " Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul"
                  " Or Pow Sub Sum Where Xor ");
}

std::optional<size_t> implied_input_rank(const Node& node) {
  if (node.op == "Transpose" && !node.integers("perm").empty()) return node.integers("perm").size();
  if (slides_window(node)) {
    const size_t weights = node.op == "QLinearConv" ? 3 : 1;
    if (node.has_input(weights) && node.input(weights).data) return node.input(weights).rank();
    if (const size_t axes = node.integers("kernel_shape").size()) return axes + 2;
  }
  const Edge* output = node.outputs.empty() ? nullptr : node.outputs[0];
  if (output == nullptr || !output->declared || !(keeps_shape(node) || keeps_rank(node))) return {};
  return output->declared->size();
}

// The guesses only sway the estimate of what an island gains. A batch is 1, and the other unknown
// axes share out the elements of a short signal or a small image. Integers are mostly tokens.
Numbers with_guesses(const Edge& edge, const Integers& declared) {
  const size_t first = declared.size() > 1 || is_count(edge.type) ? 1 : 0;
  double known = 1;
  int unknown = 0;
  for (size_t axis = first; axis < declared.size(); ++axis) {
    known *= static_cast<double>(std::max<int64_t>(declared[axis], 1));
    unknown += declared[axis] < 0 ? 1 : 0;
  }
  const double elements = unknown > 1 ? 1 << 17 : 1 << 15;
  const double share = std::max(std::pow(elements / known, 1. / std::max(unknown, 1)), 16.);
  const int64_t guess = is_count(edge.type) ? 128 : std::lround(share);
  Numbers shape;
  for (const int64_t extent : declared) {
    shape.push_back(extent >= 0 ? extent : Number::unknown(shape.size() < first ? 1 : guess));
  }
  return shape;
}

std::optional<Numbers> shape_by_rule(const Node& node, const Edge& output) {
  if (keeps_rank(node)) {
    Numbers shape = node.input().shape();
    for (Number& extent : shape) extent = Number::unknown(extent.guess());
    return shape;
  }
  if (&output != node.outputs[0]) return {};
  if (keeps_shape(node)) return node.input().shape();
  if (broadcasts(node)) {
    Numbers shape;
    for (const Edge* input : node.sources) shape = broadcast(shape, input->shape());
    return shape;
  }
  if (node.op.starts_with("Reduce") || is_among(node, " ArgMax ArgMin ")) {
    const Numbers& shape = node.input().shape();
    const auto axis = [&] { return axis_within(node.integer("axis", 0), shape.size()); };
    const Integers axes =
        node.op.starts_with("Arg") ? Integers{static_cast<int64_t>(axis())} : reduced_axes(node);
    return reduced_shape(shape, axes, node.integer("keepdims", 1) != 0);
  }
  if (node.op == "Gather") {
    const Numbers& shape = node.input().shape();
    const size_t axis = axis_within(node.integer("axis", 0), shape.size());
    return joined(joined(part(shape, 0, axis), node.input(1).shape()), part(shape, axis + 1));
  }
  if (node.op == "Size") return Numbers();
  if (node.op == "Range") return Numbers{Number::unknown(128)};
  return {};
}

// Whether every call gives the node inputs of the same shapes, and the same settings.
bool is_static(const Node& node) {
  return std::ranges::all_of(node.sources, [&](const Edge* edge) {
    return edge->is_fixed() ||
           (edge == node.sources[0] && edge->worked_shape && are_sure(edge->shape()));
  });
}

// Nothing holds a call to the sizes that a file notes for its inner images. They are often left
// over from before its inputs were made dynamic, so they serve only as guesses.
void complete_shape(const Node& node, Edge& output) {
  try {
    output.worked_shape = shape_by_rule(node, output);
  } catch (const Refusal&) {
    output.worked_shape.reset();  // An input's rank is not known either.
  }
  if (!output.declared) return;
  const bool has_rule = output.worked_shape && output.rank() == output.declared->size();
  if (!has_rule) output.worked_shape = with_guesses(output, *output.declared);
  if (has_rule && keeps_shape(node)) return;
  const bool is_believed = is_count(output.type) || is_static(node);
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    const int64_t extent = (*output.declared)[axis];
    Number& worked = (*output.worked_shape)[axis];
    if (extent < 0 || (has_rule && worked.is_sure())) continue;
    worked = is_believed || axis < 2 ? Number(extent) : Number::unknown(extent);
  }
}

}  // namespace

void start_shapes(Graph& graph) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const std::optional<size_t> rank = implied_input_rank(*node);
    if (!rank) continue;
    for (size_t place = 0; place < (node->op == "Concat" ? node->inputs.size() : 1); ++place) {
      if (node->has_input(place) && !node->input(place).declared) {
        node->input(place).declared = Integers(*rank, -1);
      }
    }
  }
  for (Edge& edge : graph.edges) {
    if (edge.producer == nullptr && !edge.data && edge.declared) {
      edge.worked_shape = with_guesses(edge, *edge.declared);
    }
  }
}

void complete_shapes(Node& node) {
  for (Edge* output : node.outputs) {
    if (output != nullptr && !output->worked_shape) complete_shape(node, *output);
  }
}

}  // namespace tilefold::onnx

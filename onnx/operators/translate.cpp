#include "onnx/operators/translate.hpp"

#include <algorithm>

#include "onnx/operators/operators.hpp"
#include "onnx/operators/shapes.hpp"

namespace tilefold::onnx {
namespace {

constexpr int kLatestOpset = 29;  // A later one may change what an operator means.
constexpr int kDeepestFolding = 32;

const Translator* translator_of(const Node& node) {
  static const Translators all = [] {
    Translators translators;
    for (const auto family :
         {convolution_translators, elementwise_translators, matrix_translators, norm_translators,
          pooling_translators, quantized_translators, rearranging_translators,
          reduction_translators, reshaping_translators, resize_translators}) {
      translators.merge(family());
    }
    return translators;
  }();
  const auto found = all.find(node.op);
  return found == all.end() ? nullptr : &found->second;
}

// Before these versions they had other rules for broadcasting, or other attributes.
bool is_outdated(const Node& node) {
  static const std::map<std::string, int> firsts = {{"Add", 7},     {"BatchNormalization", 7},
                                                    {"Concat", 4},  {"Div", 7},
                                                    {"Dropout", 7}, {"GlobalLpPool", 2},
                                                    {"LpPool", 2},  {"Mul", 7},
                                                    {"PRelu", 7},   {"Sub", 7}};
  return firsts.contains(node.op) && node.version < firsts.at(node.op);
}

void check_tensors(const Node& node, bool takes_bytes) {
  for (const Edge* edge : node.sources) {
    require(edge->rank() <= TILEFOLD_MAX_RANK, "a tensor has more than five axes");
  }
  for (const Edge* edge : node.outputs) {
    if (edge == nullptr || !edge->is_used()) continue;
    require(edge->worked_shape.has_value(), "Tilefold computes only its first output");
    require(edge->rank() <= TILEFOLD_MAX_RANK, "a tensor has more than five axes");
    require(is_float(edge->type) || (takes_bytes && is_byte(edge->type)),
            "Tilefold does not have it for this type");
  }
}

// What follows from constants alone, such as weight norm, is computed once when it is needed.
void mark_if_fixed(const Node& node) {
  int depth = 1;
  for (const Edge* edge : node.sources) {
    if (!edge->fixed_depth) return;
    depth = std::max(depth, *edge->fixed_depth + 1);
  }
  const auto is_ready = [](const Edge* edge) {
    return edge != nullptr && edge->worked_shape && are_sure(*edge->worked_shape) &&
           (!edge->sizes || are_sure(*edge->sizes));
  };
  if (depth > kDeepestFolding || !std::ranges::all_of(node.outputs, is_ready)) return;
  for (Edge* edge : node.outputs) edge->fixed_depth = depth;
}

template <class Step>
void attempt(Node& node, Step step) {
  try {
    node.refusal.clear();
    step();
  } catch (const Refusal& refusal) {
    node.refusal = refusal.what();
  } catch (const Error& error) {
    node.refusal = error.what();
  }
}

void translate_node(Node& node) {
  attempt(node, [&] {
    const Translator* translator = translator_of(node);
    require(translator != nullptr, "Tilefold does not have this operator");
    translator->translate(node);
    check_tensors(node, translator->takes_bytes);
    recognise_activation_pieces(node);
    recognise_norm_pieces(node);
  });
  complete_shapes(node);
  if (!node.outputs.empty() && node.outputs[0] != nullptr && is_count(node.outputs[0]->type)) {
    attempt(node, [&] { translate_sizes(node); });
  }
  if (node.version > kLatestOpset) node.refusal = "its opset is newer than this Tilefold";
  if (is_outdated(node)) node.refusal = "its opset is too old";
  if (node.is_assigned) node.refusal = "another provider has it";
  if (node.refusal.empty()) mark_if_fixed(node);
}

}  // namespace

void define(Node& node, Numbers shape, std::function<Value(Builder&)> result) {
  Edge& output = node.output();
  output.worked_shape = std::move(shape);
  node.recipe.emit = [&output, result = std::move(result)](Builder& builder) {
    builder.set(output, result(builder));
  };
}

Node* piece(const Edge& edge, std::string_view op, const Node* user) {
  Node* producer = edge.is_used_only_by({user}) ? edge.made_by(op) : nullptr;
  return producer != nullptr && producer->recipe.absorbed.empty() ? producer : nullptr;
}

Numbers listed_sizes(const Edge& edge) {
  if (edge.sizes) return *edge.sizes;
  const Number count = product(edge.shape());
  require(is_count(edge.type) && count.is_sure() && count.guess() <= kMostSizes,
          "the length of a list of sizes is not known");
  Numbers sizes;
  while (std::ssize(sizes) < count.guess()) sizes.push_back(Number::unknown(1));
  return sizes;
}

void translate(Graph& graph) {
  start_shapes(graph);
  for (Node& node : graph.nodes) translate_node(node);
}

}  // namespace tilefold::onnx

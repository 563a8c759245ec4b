// Activations that exporters write in pieces: x times a gate that is a formula of x. The network
// itself finds those whose gate is one post-op, such as SiLU and Mish.
#include <cmath>
#include <numbers>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

// Exporters round their constants to f32, in more than one way.
bool is_near(std::optional<double> number, double wanted) {
  return number && std::abs(*number - wanted) <= 3e-7 * wanted;
}

// A constant times some tensors, in whatever order the graph multiplies them.
struct Product {
  double scale = 1;
  std::vector<const Edge*> factors{};

  bool is(double its_scale, const std::vector<const Edge*>& its_factors) const {
    return is_near(scale, its_scale) && factors == its_factors;
  }
};

// Follows the graph backwards from a node, and collects the nodes that it passes.
class Trail {
 public:
  std::vector<Node*> nodes;

  Product product_at(const Node& node) {
    Product product;
    multiply_by_inputs(product, node);
    return product;
  }

  // Gives the activation that scale * x * gate is, if any.
  std::optional<PostOp> activation(const Edge& x, const Edge& gate, double scale) {
    using std::numbers::pi;
    if (const Node* clip = take(gate, "Clip")) {
      const Edge* shifted = other_term(clip->input(), 3);
      const bool is_relu6 = clip->has_input(1) && scalar_of(clip->input(1)) == 0.F &&
                            clip->has_input(2) && scalar_of(clip->input(2)) == 6.F;
      if (shifted == &x && is_relu6 && is_near(scale, 1. / 6)) return PostOp::hardswish();
      return {};
    }
    const Edge* curve = is_near(scale, 0.5) ? other_term(gate, 1) : nullptr;
    if (curve == nullptr) return {};
    if (const Node* erf = take(*curve, "Erf")) {
      if (product_of(erf->input()).is(std::sqrt(0.5), {&x})) return PostOp::gelu_erf();
    } else if (const Node* tanh = take(*curve, "Tanh")) {
      const Product outer = product_of(tanh->input());
      const Node* sum = outer.factors.size() == 1 ? take(*outer.factors[0], "Add") : nullptr;
      if (sum != nullptr && is_near(outer.scale, std::sqrt(2 / pi)) && &sum->input() == &x &&
          product_of(sum->input(1)).is(0.044715, {&x, &x, &x})) {
        return PostOp::gelu_tanh();
      }
    }
    return {};
  }

 private:
  static constexpr size_t kMostNodes = 16;

  const Node* take(const Edge& edge, std::string_view op) {
    if (edge.consumers.size() != 1 || nodes.size() == kMostNodes) return nullptr;
    Node* node = piece(edge, op, edge.consumers[0]);
    return node == nullptr ? nullptr : nodes.emplace_back(node);
  }

  const Edge* other_term(const Edge& sum, float constant) {
    const Node* add = take(sum, "Add");
    for (size_t side = 0; add != nullptr && side < 2; ++side) {
      if (scalar_of(add->input(side)) == constant) return &add->input(1 - side);
    }
    return nullptr;
  }

  Product product_of(const Edge& edge) {
    Product product;
    multiply(product, edge);
    return product;
  }

  void multiply_by_inputs(Product& product, const Node& node) {
    if (node.op == "Mul") {
      for (const Edge* input : node.sources) multiply(product, *input);
    } else if (node.op == "Div") {
      multiply(product, node.input());
      product.scale /= scalar_of(node.input(1)).value_or(NAN);
    } else {
      product.factors.insert(product.factors.end(), 3, &node.input());
      if (scalar_of(node.input(1)) != 3.F) product.scale = NAN;
    }
  }

  void multiply(Product& product, const Edge& edge) {
    if (const std::optional<float> scalar = scalar_of(edge)) {
      product.scale *= *scalar;
      return;
    }
    for (const char* op : {"Mul", "Div", "Pow"}) {
      if (const Node* node = take(edge, op)) return multiply_by_inputs(product, *node);
    }
    product.factors.push_back(&edge);
  }
};

}  // namespace

void recognise_activation_pieces(Node& node) {
  if (node.op != "Mul" && node.op != "Div") return;
  for (size_t side = 0; side < 2; ++side) {
    Trail trail;
    const Product product = trail.product_at(node);
    if (product.factors.size() != 2) return;
    const Edge& x = *product.factors[side];
    const auto activation = trail.activation(x, *product.factors[1 - side], product.scale);
    if (!activation || x.rank() != node.output().rank()) continue;
    node.recipe.absorbed = trail.nodes;
    define(node, x.shape(),
           [&x, step = *activation](Builder& builder) { return builder.value(x).apply(step); });
    return;
  }
}

}  // namespace tilefold::onnx

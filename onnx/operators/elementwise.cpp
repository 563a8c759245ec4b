// Activations and arithmetic on each element.
#include <cmath>
#include <limits>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

using PostOps = std::vector<PostOp>;

void define_chain(Node& node, const PostOps& steps) {
  define(node, node.input().shape(), [&node, steps](Builder& builder) {
    Value x = builder.value(node.input());
    for (const PostOp& step : steps) x = x.apply(step);
    return x;
  });
}

Translator always(const PostOp& step) {
  return {[step](Node& node) { define_chain(node, {step}); }};
}

Translator with_alpha(PostOp (*step)(float), float otherwise) {
  return {[=](Node& node) { define_chain(node, {step(node.real("alpha", otherwise))}); }};
}

float constant_scalar(const Node& node, size_t place) {
  const std::optional<float> scalar = scalar_of(node.input(place));
  if (!scalar) throw Refusal("a setting is not a constant");
  return *scalar;
}

void clip(Node& node) {
  const float low =
      node.has_input(1) ? constant_scalar(node, 1) : std::numeric_limits<float>::lowest();
  const float high =
      node.has_input(2) ? constant_scalar(node, 2) : std::numeric_limits<float>::max();
  require(!std::isnan(low) && !std::isnan(high), "a bound is NaN");
  define_chain(node, {PostOp::clip(std::min(low, high), high)});
}

void celu(Node& node) {
  const float alpha = node.real("alpha", 1);
  require(alpha > 0, "its alpha is not positive");
  define_chain(node, {PostOp::div(alpha), PostOp::elu(1), PostOp::mul(alpha)});
}

void selu(Node& node) {
  define_chain(node, {PostOp::elu(node.real("alpha", 1.6732632F)),
                      PostOp::mul(node.real("gamma", 1.050701F))});
}

void gelu(Node& node) {
  const bool is_tanh = node.text("approximate", "none") == "tanh";
  define_chain(node, {is_tanh ? PostOp::gelu_tanh() : PostOp::gelu_erf()});
}

void hard_sigmoid(Node& node) {
  define_chain(node, {PostOp::hardsigmoid(node.real("alpha", 0.2F), node.real("beta", 0.5F))});
}

void power(Node& node) {
  require(scalar_of(node.input(1)).has_value(), "its exponent is not one constant");
  const float exponent = constant_scalar(node, 1);
  require(node.input(1).rank() <= node.input().rank(), "its exponent has more axes than its base");
  require(std::isfinite(exponent), "its exponent is not finite");
  require(exponent != 0, "its exponent is 0, which must make 1 even of NaN");
  define_chain(node, {exponent == 2 ? PostOp::square() : PostOp::pow(exponent)});
}

void reciprocal(Node& node) {
  define(node, node.input().shape(), [&node](Builder& builder) {
    const float one = 1;
    return builder.network().constant({&one, {}}) / builder.value(node.input());
  });
}

void softsign(Node& node) {
  define(node, node.input().shape(), [&node](Builder& builder) {
    const Value x = builder.value(node.input());
    return x / (x.apply(PostOp::abs()) + 1);
  });
}

void dropout(Node& node) {
  require(!node.has_input(2) || constant_scalar(node, 2) == 0, "it is in training mode");
  define_chain(node, {});
}

void cast(Node& node) {
  const Element from = node.input().type;
  const Element to = node.output().type;
  require(is_float(from) || is_byte(from), "Tilefold does not have it for this type");
  define(node, node.input().shape(), [&node, from, to](Builder& builder) {
    Value x = builder.value(node.input());
    if (is_byte(from)) x = builder.network().convert(x, Type::f32);
    if (to == Element::f32 || to == from) return x;
    return builder.network().convert(builder.network().convert(x, type_of(to)), Type::f32);
  });
}

using Binary = PostOp (*)(const Operand&);

Value apply_operand(Builder& builder, Value x, Binary step, const Edge& operand) {
  const std::optional<float> scalar = scalar_of(operand);
  if (scalar && std::ssize(operand.shape()) <= x.rank()) return x.apply(step(*scalar));
  return x.apply(step({}), builder.value(operand));
}

// It takes any number of inputs. Where their order is free, the largest goes first, since that is
// the one that streams through.
void define_fold(Node& node, Binary step, bool commutes, bool averages) {
  std::vector<const Edge*> inputs(node.sources.begin(), node.sources.end());
  require(!inputs.empty(), "an input is missing");
  Numbers shape;
  for (const Edge* input : inputs) shape = broadcast(shape, input->shape());
  const auto weight = [](const Edge* edge) {
    return std::pair(!edge->is_fixed(), product(edge->shape()).guess());
  };
  if (commutes && inputs.size() > 1 && weight(inputs[1]) > weight(inputs[0])) {
    std::swap(inputs[0], inputs[1]);
  }
  define(node, shape, [=](Builder& builder) {
    Value x = builder.value(*inputs[0]);
    for (size_t i = 1; i < inputs.size(); ++i) x = apply_operand(builder, x, step, *inputs[i]);
    return averages ? x / static_cast<float>(inputs.size()) : x;
  });
}

Translator ordered(Binary step) {
  return {[step](Node& node) { define_fold(node, step, false, false); }};
}

Translator commuting(Binary step, bool averages = false) {
  return {[=](Node& node) { define_fold(node, step, true, averages); }};
}

}  // namespace

Translators elementwise_translators() {
  return {
      {"Abs", always(PostOp::abs())},
      {"Add", commuting(PostOp::add)},
      {"Cast", {cast}},
      {"Celu", {celu}},
      {"Clip", {clip}},
      {"Cos", always(PostOp::cos())},
      {"Div", ordered(PostOp::div)},
      {"Dropout", {dropout}},
      {"Elu", with_alpha(PostOp::elu, 1)},
      {"Erf", always(PostOp::erf())},
      {"Exp", always(PostOp::exp())},
      {"Gelu", {gelu}},
      {"HardSigmoid", {hard_sigmoid}},
      {"HardSwish", always(PostOp::hardswish())},
      {"Identity", {[](Node& node) { define_chain(node, {}); }, true}},
      {"LeakyRelu", with_alpha(PostOp::relu, 0.01F)},
      {"Log", always(PostOp::log())},
      {"Max", commuting(PostOp::max)},
      {"Mean", commuting(PostOp::add, true)},
      {"Min", commuting(PostOp::min)},
      {"Mish", always(PostOp::mish())},
      {"Mul", commuting(PostOp::mul)},
      {"Neg", always(PostOp::mul(-1.F))},
      {"PRelu", ordered(PostOp::prelu)},
      {"Pow", {power}},
      {"Reciprocal", {reciprocal}},
      {"Relu", always(PostOp::relu())},
      {"Round", always(PostOp::round())},
      {"Selu", {selu}},
      {"Sigmoid", always(PostOp::logistic())},
      {"Sin", always(PostOp::sin())},
      {"Softplus", always(PostOp::soft_relu())},
      {"Softsign", {softsign}},
      {"Sqrt", always(PostOp::sqrt())},
      {"Sub", ordered(PostOp::sub)},
      {"Sum", commuting(PostOp::add)},
      {"Swish", with_alpha(PostOp::swish, 1)},
      {"Tanh", always(PostOp::tanh())},
      {"com.microsoft.Gelu", always(PostOp::gelu_erf())},
      {"com.microsoft.QuickGelu", with_alpha(PostOp::swish, 1.702F)},
  };
}

}  // namespace tilefold::onnx

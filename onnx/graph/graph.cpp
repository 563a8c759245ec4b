#include "onnx/graph/graph.hpp"

#include <algorithm>

namespace tilefold::onnx {
namespace {

template <class Kind>
Kind attribute(const Node& node, const std::string& key, Kind otherwise) {
  const auto found = node.attributes.find(key);
  const Kind* value = found == node.attributes.end() ? nullptr : std::get_if<Kind>(&found->second);
  return value == nullptr || value->empty() ? otherwise : *value;
}

}  // namespace

void require(bool condition, const char* reason) {
  if (!condition) throw Refusal(reason);
}

bool is_float(Element type) {
  return type == Element::f32 || type == Element::f16 || type == Element::bf16;
}

bool is_byte(Element type) { return type == Element::u8 || type == Element::s8; }

bool is_count(Element type) {
  return type == Element::s64 || type == Element::s32 || type == Element::boolean;
}

Type type_of(Element type) {
  switch (type) {
    case Element::f32: return Type::f32;
    case Element::f16: return Type::f16;
    case Element::bf16: return Type::bf16;
    case Element::u8: return Type::u8;
    case Element::s8: return Type::s8;
    case Element::s32: return Type::s32;
    default: throw Refusal("Tilefold does not have its type");
  }
}

const Numbers& Edge::shape() const {
  if (!worked_shape) throw Refusal("the rank of an input is not known");
  return *worked_shape;
}

Integers Edge::integers() const {
  if (!is_fixed() || !sizes) throw Refusal("a setting is not a constant");
  return guesses(*sizes);
}

bool Edge::is_used_only_by(std::initializer_list<const Node*> nodes) const {
  return !is_output && std::ranges::all_of(consumers, [&](const Node* consumer) {
    return std::ranges::find(nodes, consumer) != nodes.end();
  });
}

Node* Edge::made_by(std::string_view op) const {
  return producer != nullptr && producer->op == op && producer->refusal.empty() ? producer
                                                                                : nullptr;
}

Edge& Node::input(size_t place) const {
  require(has_input(place), "an input is missing");
  return *inputs[place];
}

Edge& Node::output(size_t place) const {
  require(place < outputs.size() && outputs[place] != nullptr, "an output is missing");
  return *outputs[place];
}

std::string Node::label() const { return op + " '" + name + "'"; }

int64_t Node::integer(const std::string& key, int64_t otherwise) const {
  return attribute<Integers>(*this, key, {otherwise})[0];
}

Integers Node::integers(const std::string& key, Integers otherwise) const {
  return attribute(*this, key, std::move(otherwise));
}

float Node::real(const std::string& key, float otherwise) const {
  return attribute<std::vector<float>>(*this, key, {otherwise})[0];
}

std::string Node::text(const std::string& key, std::string otherwise) const {
  return attribute(*this, key, std::move(otherwise));
}

size_t axis_within(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(-count <= axis && axis < count, "an axis is out of range");
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

}  // namespace tilefold::onnx

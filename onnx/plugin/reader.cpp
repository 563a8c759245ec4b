#include "onnx/plugin/reader.hpp"

#include <unordered_map>

#include "onnx/plugin/ort.hpp"

namespace tilefold::onnx {
namespace {

template <class Item>
std::vector<Item> read_list(Ort::ConstOpAttr attribute) {
  std::vector<Item> items;
  Ort::ThrowOnError(attribute.GetValueArray(items));
  return items;
}

template <class Item>
Item read_item(Ort::ConstOpAttr attribute) {
  Item item{};
  Ort::ThrowOnError(attribute.GetValue(item));
  return item;
}

// Gives the number that ConstantOfShape fills with, if it is a float.
std::vector<float> read_fill(Ort::ConstOpAttr attribute) {
  Ort::Value value{nullptr};
  Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
  const auto info = value.GetTensorTypeAndShapeInfo();
  if (info.GetElementCount() != 1) return {};
  switch (static_cast<Element>(info.GetElementType())) {
    case Element::f32: return {*value.GetTensorData<float>()};
    case Element::f16: return {value.GetTensorData<Ort::Float16_t>()->ToFloat()};
    case Element::bf16: return {value.GetTensorData<Ort::BFloat16_t>()->ToFloat()};
    default: return {};
  }
}

Node::Attribute read_attribute(const Node& node, Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return Integers{read_item<int64_t>(attribute)};
    case ORT_OP_ATTR_INTS: return read_list<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return std::vector{read_item<float>(attribute)};
    case ORT_OP_ATTR_FLOATS: return read_list<float>(attribute);
    case ORT_OP_ATTR_STRING: return read_item<std::string>(attribute);
    default: return node.op == "ConstantOfShape" ? read_fill(attribute) : Node::Attribute();
  }
}

template <class Item>
Numbers numbers_at(const void* data, int64_t count) {
  const auto* items = static_cast<const Item*>(data);
  return Numbers(items, items + count);
}

void make_constant(Edge& edge, const Integers& shape, std::function<const void*()> data) {
  edge.data = std::move(data);
  edge.fixed_depth = 0;
  const int64_t count = product(edge.worked_shape.emplace(shape.begin(), shape.end())).guess();
  if (count > kMostSizes) return;
  if (edge.type == Element::s64) edge.sizes = numbers_at<int64_t>(edge.data(), count);
  if (edge.type == Element::s32) edge.sizes = numbers_at<int32_t>(edge.data(), count);
  if (edge.type == Element::boolean) edge.sizes = numbers_at<uint8_t>(edge.data(), count);
}

// Later opsets made these attributes inputs. Doing the same leaves one form to translate.
size_t place_as_input(const std::string& op, const std::string& key) {
  static const std::map<std::pair<std::string, std::string>, size_t> places = {
      {{"Clip", "min"}, 1},       {{"Clip", "max"}, 2},       {{"Pad", "pads"}, 1},
      {{"Pad", "value"}, 2},      {{"Slice", "starts"}, 1},   {{"Slice", "ends"}, 2},
      {{"Slice", "axes"}, 3},     {{"Split", "split"}, 1},    {{"Squeeze", "axes"}, 1},
      {{"Unsqueeze", "axes"}, 1}, {{"Upsample", "scales"}, 1}};
  if (op.starts_with("Reduce") && key == "axes") return 1;
  const auto found = places.find({op, key});
  return found == places.end() ? 0 : found->second;
}

class Reader {
 public:
  Graph read(Ort::ConstGraph source) && {
    for (const Ort::ConstNode& node : source.GetNodes()) add_node(node);
    // Version 1.23 shows no parent, so there a subgraph is known by what it captures.
    if (captures_ || source.GetParentNode() != nullptr) forget_image_sizes();
    return std::move(graph_);
  }

 private:
  // ONNX Runtime holds only the main graph's inputs to the shapes that the file gives them.
  void forget_image_sizes() {
    for (Edge& edge : graph_.edges) {
      if (edge.producer != nullptr || !edge.declared || is_count(edge.type)) continue;
      for (size_t axis = 2; axis < edge.declared->size(); ++axis) (*edge.declared)[axis] = -1;
    }
  }

  void add_node(Ort::ConstNode source) {
    Node& node = graph_.nodes.emplace_back();
    const std::string domain = source.GetDomain();
    node.source = source;
    node.index = graph_.nodes.size() - 1;
    node.name = source.GetName();
    node.op =
        (domain.empty() || domain == "ai.onnx" ? "" : domain + ".") + source.GetOperatorType();
    node.version = source.GetSinceVersion();
    node.is_assigned = !source.GetEpName().empty();
    for (const auto& input : source.GetInputs()) node.inputs.push_back(use(input, node));
    for (const auto& captured : source.GetImplicitInputs()) use(captured, node);
    for (const auto& output : source.GetOutputs()) {
      if (Edge* edge = node.outputs.emplace_back(edge_of(output))) {
        edge->producer = &node;
        if (node.name.empty()) node.name = edge->name;
      }
    }
    for (const Ort::ConstOpAttr& attribute : source.GetAttributes()) {
      const std::string key = attribute.GetName();
      const Node::Attribute& value = node.attributes[key] = read_attribute(node, attribute);
      if (const size_t place = place_as_input(node.op, key)) {
        node.inputs.resize(std::max(node.inputs.size(), place + 1));
        node.inputs[place] = &constant_of(value);
      }
    }
  }

  Edge& constant_of(const Node::Attribute& attribute) {
    Edge& edge = graph_.edges.emplace_back();
    edge.type = std::holds_alternative<Integers>(attribute) ? Element::s64 : Element::f32;
    std::visit(
        [&](const auto& items) {
          make_constant(edge, {std::ssize(items)}, [items] { return items.data(); });
        },
        attribute);
    return edge;
  }

  Edge* use(Ort::ConstValueInfo source, Node& consumer) {
    Edge* edge = edge_of(source);
    if (edge == nullptr) return nullptr;
    edge->consumers.push_back(&consumer);
    consumer.sources.push_back(edge);
    return edge;
  }

  Edge* edge_of(Ort::ConstValueInfo source) {
    if (source == nullptr) return nullptr;
    Edge*& edge = edges_[source.GetName()];
    if (edge != nullptr) return edge;
    edge = &graph_.edges.emplace_back();
    edge->name = source.GetName();
    edge->is_output = source.IsGraphOutput();
    captures_ |= source.IsFromOuterScope();
    const Ort::ConstTypeInfo type = source.TypeInfo();
    if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return edge;
    const auto tensor = type.GetTensorTypeAndShapeInfo();
    edge->type = static_cast<Element>(tensor.GetElementType());
    if (source.IsConstantInitializer()) {
      Ort::ConstValue value;
      Ort::ThrowOnError(source.GetInitializer(value));
      make_constant(*edge, value.GetTensorTypeAndShapeInfo().GetShape(),
                    [value] { return value.GetTensorRawData(); });
    } else if (tensor.GetDimensionsCount() > 0) {  // A scalar looks the same as an unknown rank.
      edge->declared = tensor.GetShape();
    }
    return edge;
  }

  Graph graph_;
  bool captures_ = false;
  std::unordered_map<std::string, Edge*> edges_;
};

}  // namespace

Graph read_graph(const OrtGraph* source) { return Reader().read(Ort::ConstGraph(source)); }

}  // namespace tilefold::onnx

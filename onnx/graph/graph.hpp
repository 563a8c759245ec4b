// A view of the graph that ONNX Runtime offers, with what has been worked out about each part.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <variant>

#include "onnx/graph/number.hpp"

struct OrtNode;

namespace tilefold::onnx {

class Builder;
struct Node;

// Says why a node is left to ONNX Runtime.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void require(bool condition, const char* reason);

// The types of elements, with ONNX's numbers. An edge may have any other number too.
enum class Element { f32 = 1, u8 = 2, s8 = 3, s32 = 6, s64 = 7, boolean = 9, f16 = 10, bf16 = 16 };

bool is_float(Element type);
bool is_byte(Element type);
bool is_count(Element type);  // The types in which models compute sizes.
Type type_of(Element type);

// The most elements that a list of sizes may have.
inline constexpr int64_t kMostSizes = 64;

// A tensor in the graph. ONNX calls it a value, but here that word is the network's.
struct Edge {
  std::string name{};
  Element type{};
  Node* producer = nullptr;
  std::vector<Node*> consumers{};       // A node appears once for each use.
  bool is_output = false;               // Of the graph.
  std::optional<Integers> declared{};   // The file's shape, with -1 for an unknown extent.
  std::function<const void*()> data{};  // Only a constant has it.

  std::optional<Numbers> worked_shape{};
  std::optional<Numbers> sizes{};    // Its elements, if they follow from constants and extents.
  std::optional<int> fixed_depth{};  // How many nodes lie between it and the constants that fix it.

  // These three refuse the node that asks, if the answer is not known.
  const Numbers& shape() const;
  size_t rank() const { return shape().size(); }
  Integers integers() const;

  bool is_fixed() const { return fixed_depth.has_value(); }
  bool is_used() const { return is_output || !consumers.empty(); }
  bool is_used_only_by(std::initializer_list<const Node*> nodes) const;

  // Gives the producer if it is translated and has this operator.
  Node* made_by(std::string_view op) const;
};

// How a node is added to a network.
struct Recipe {
  std::function<void(Builder&)> emit{};
  std::vector<Node*>
      absorbed{};  // Earlier nodes whose work it does too, and whose only user it is.
  bool multiplies_integers = false;
};

struct Node {
  using Attribute = std::variant<Integers, std::vector<float>, std::string>;

  const OrtNode* source = nullptr;
  size_t index = 0;
  std::string name{};
  std::string op{};  // With its domain in front, unless that is ONNX's.
  int version = 0;
  bool is_assigned = false;      // To a provider, already.
  std::vector<Edge*> inputs{};   // Null where an optional one is missing.
  std::vector<Edge*> outputs{};  // Likewise.
  std::vector<Edge*> sources{};  // The inputs that are present, and what its subgraphs capture.
  std::map<std::string, Attribute> attributes{};

  Recipe recipe{};
  std::string refusal{};  // Empty if it is translated.

  bool has_input(size_t place) const { return place < inputs.size() && inputs[place] != nullptr; }
  Edge& input(size_t place = 0) const;
  Edge& output(size_t place = 0) const;
  std::string label() const;

  // Each of these gives an attribute, or `otherwise` if the node lacks it.
  int64_t integer(const std::string& key, int64_t otherwise) const;
  Integers integers(const std::string& key, Integers otherwise = {}) const;
  float real(const std::string& key, float otherwise) const;
  std::string text(const std::string& key, std::string otherwise) const;
};

// Its parts point to each other, so it is not copied.
struct Graph {
  std::deque<Node> nodes;  // Each comes after those that it reads.
  std::deque<Edge> edges;
};

// Counts a negative axis from the end.
size_t axis_within(int64_t axis, size_t rank);

}  // namespace tilefold::onnx

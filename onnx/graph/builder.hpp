// Builds the network of one island, and keeps track of which of its values stands for which edge.
#pragma once

#include <memory>
#include <unordered_map>

#include "onnx/graph/graph.hpp"

namespace tilefold::onnx {

// An input or an output of an island.
//
// A network takes only tensors, so each element of a list of sizes travels as the shape of an empty
// one: (the number, 0), or (0, minus the number).
struct Port {
  std::string name;
  Element type;
  Integers shape;    // That of a list of sizes, or else -1 for each extent that is not known.
  size_t place = 0;  // Among the inputs or the outputs of ONNX Runtime's node.

  size_t size_count() const;
};

struct Program {
  Network network;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// The elements of a fixed edge. Floats are f32.
struct Constant {
  const void* data;
  Type type;
  Dims shape;
  std::shared_ptr<const void> owner{};

  ConstTensor tensor() const { return {{data, type}, shape}; }
  std::span<const float> floats() const {
    return {static_cast<const float*>(data), shape.product()};
  }
};

Constant constant_of(const Edge& edge);

// Gives the number in a constant with one element, whether it is a float or an integer.
std::optional<float> scalar_of(const Edge& edge);

// Inside an island all floats are f32, as they are for the CPU provider's kernels.
class Builder {
 public:
  Network& network() { return program_.network; }

  // An edge that no node has set, and that is not fixed, becomes an input of the island.
  Value value(const Edge& edge);
  Numbers sizes(const Edge& edge);
  Numbers shape(const Edge& edge);

  void set(const Edge& edge, Value value) { values_[&edge] = value; }
  void set(const Edge& edge, Numbers sizes) { sizes_[&edge] = std::move(sizes); }

  void add_output(const Edge& edge);
  Program finish() && { return std::move(program_); }

 private:
  friend Constant constant_of(const Edge& edge);

  Program program_;
  bool is_folding_ = false;  // Its job is to compute a fixed edge.
  std::unordered_map<const Edge*, Value> values_;
  std::unordered_map<const Edge*, Numbers> sizes_;
};

}  // namespace tilefold::onnx

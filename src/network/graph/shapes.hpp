// Works out the shape of every value, and every size, for one call's inputs.
#pragma once

#include "network/graph/graph.hpp"

namespace tilefold::impl::network {

class Shapes {
 public:
  // Refuses inputs that the graph cannot take, and names the first node that they do not fit.
  Shapes(const Graph& graph, std::span<const Tensor> inputs);

  const Shape& operator[](Id id) const { return shapes_[id]; }
  int64_t operator[](const Size& size) const {
    return size.is_plain() ? size.number : shapes_[size.node][0];
  }

  // Gives the indices that a slice takes of an input.
  Run run_of(const node::Slice& slice, const Shape& input) const;

 private:
  class Rules;

  std::vector<Shape> shapes_;  // A size is kept as the first extent.
};

}  // namespace tilefold::impl::network

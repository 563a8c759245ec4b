// The rewrites that hold for every shape. They are made once, since most of them change weights.
//
// - Batch norm, and arithmetic with a constant for each channel, fold into the convolution before.
// - Zero padding folds into the convolution after.
// - x * logistic(x) and its like become one post-op.
// - Multiplying by a constant matrix becomes a linear layer.
// - A convolution before a pixel shuffle gets its outputs in the order that memory will have.
// - A convolution after a doubling of pixels gets filters that read the image before it.
#pragma once

#include "network/graph/graph.hpp"

namespace tilefold::impl::network {

// A rewritten graph. Each node keeps its place and its shape, but some are no longer read.
struct Program {
  std::vector<Node> nodes;
  std::vector<Id> outputs;

  // Packs all weights. It can go on after a failure, and many threads may call it.
  void pack(const Cpu& cpu) const;
};

// Some shapes must be known to fit the graph.
Program rewrite(const Graph& graph);

}  // namespace tilefold::impl::network

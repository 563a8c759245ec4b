// Groups translated nodes into islands, each of which becomes one node of ONNX Runtime's graph.
#pragma once

#include "onnx/graph/graph.hpp"

namespace tilefold::onnx {

// No path leaves an island and comes back to it, not even by way of other islands.
struct Island {
  std::vector<const Node*> nodes;    // In the graph's order.
  std::vector<const Node*> emitted;  // Those that are neither absorbed nor fixed.
  std::vector<const Edge*> inputs;   // Without the fixed ones.
  std::vector<const Edge*> outputs;
};

struct Partition {
  std::vector<Island> islands;
  std::vector<std::string> reasons;  // Why each node is left to ONNX Runtime, or "" if it is not.
};

// Unless `claims_all`, it keeps only the islands that are expected to save time.
Partition partition(const Graph& graph, bool claims_all);

}  // namespace tilefold::onnx

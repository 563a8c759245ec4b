// Makes a network of each island that is worth having.
#pragma once

#include "onnx/graph/builder.hpp"
#include "onnx/islands/islands.hpp"

namespace tilefold::onnx {

struct Claims {
  Partition partition;
  std::vector<Program> programs;  // One for each island.
};

// The networks are built before anything is claimed, so a node that the library refuses can still
// be left to ONNX Runtime.
Claims make_programs(Graph& graph, bool claims_all);

}  // namespace tilefold::onnx

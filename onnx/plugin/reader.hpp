// Reads ONNX Runtime's graph into ours.
#pragma once

#include "onnx/graph/graph.hpp"

struct OrtGraph;

namespace tilefold::onnx {

// The constants stay where they are, so the result must not outlive `source`.
Graph read_graph(const OrtGraph* source);

}  // namespace tilefold::onnx

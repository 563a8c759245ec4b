// Decides what each node of a graph would become in a network.
#pragma once

#include "onnx/graph/graph.hpp"

namespace tilefold::onnx {

// Gives each node a recipe or a refusal, and each edge a shape if its rank can be found.
void translate(Graph& graph);

}  // namespace tilefold::onnx

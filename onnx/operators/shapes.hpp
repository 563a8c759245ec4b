// Finds the shapes that no translator gives: those of the graph's inputs, and of the outputs of
// nodes that stay with ONNX Runtime. Many files state few, and a network needs every rank.
#pragma once

#include "onnx/graph/graph.hpp"

namespace tilefold::onnx {

// Takes ranks backwards from the nodes that imply them, and gives the graph's inputs their shapes.
void start_shapes(Graph& graph);

// Gives a shape to each output that lacks one, if it can.
void complete_shapes(Node& node);

}  // namespace tilefold::onnx

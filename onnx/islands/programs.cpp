#include "onnx/islands/programs.hpp"

#include <algorithm>

namespace tilefold::onnx {
namespace {

// Throws if the shapes of all the inputs are known, and the network could not run on them.
void try_known_shapes(const Program& program) {
  std::vector<ConstTensor> inputs;
  for (const Port& port : program.inputs) {
    if (is_count(port.type) || std::ranges::count(port.shape, -1) > 0) return;
    inputs.emplace_back(ConstTensor({nullptr, type_of(port.type)}, port.shape));
  }
  program.network.output_shapes(inputs);
}

// Gives nothing if it had to refuse a node. It goes on after one, to find the others too.
std::optional<Program> build(Graph& graph, const Island& island) {
  Builder builder;
  bool is_whole = true;
  const auto attempt = [&](std::span<const Node* const> nodes, const std::function<void()>& step) {
    try {
      step();
    } catch (const std::runtime_error& error) {
      for (const Node* node : nodes) graph.nodes[node->index].refusal = error.what();
      is_whole = false;
    }
  };
  for (const Node* node : island.emitted) {
    attempt({&node, 1}, [&] {
      builder.network().label(node->label());
      node->recipe.emit(builder);
    });
  }
  if (!is_whole) return {};
  for (const Edge* edge : island.outputs) {
    attempt({&edge->producer, 1}, [&] {
      builder.network().label(edge->producer->label());
      builder.add_output(*edge);
    });
  }
  Program program = std::move(builder).finish();
  if (is_whole) attempt(island.nodes, [&] { try_known_shapes(program); });
  return is_whole ? std::optional(std::move(program)) : std::nullopt;
}

}  // namespace

Claims make_programs(Graph& graph, bool claims_all) {
  for (;;) {  // Each round but the last refuses more nodes.
    Claims claims{partition(graph, claims_all), {}};
    for (const Island& island : claims.partition.islands) {
      if (auto program = build(graph, island)) claims.programs.push_back(std::move(*program));
    }
    if (claims.programs.size() == claims.partition.islands.size()) return claims;
  }
}

}  // namespace tilefold::onnx

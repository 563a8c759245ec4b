#include "onnx/islands/islands.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "onnx/islands/worth.hpp"

namespace tilefold::onnx {
namespace {

bool is_fixed(const Node& node) {
  return !node.outputs.empty() && node.outputs[0] != nullptr && node.outputs[0]->is_fixed();
}

bool is_empty_list(const Edge* edge) { return edge->sizes && edge->sizes->empty(); }

class Partitioner {
 public:
  explicit Partitioner(const Graph& graph)
      : graph_(graph), leaders_(graph.nodes.size()), is_absorbed_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) reasons_.push_back(node.refusal);
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) find_leader(*node);
  }

  std::vector<Island> islands() const;

  void leave(const Island& island, const char* reason) {
    for (const Node* node : island.nodes) reasons_[node->index] = reason;
  }

  std::vector<std::string> reasons() && { return std::move(reasons_); }

 private:
  bool is_claimed(const Node& node) const { return reasons_[node.index].empty(); }
  void find_leader(const Node& node);
  std::vector<int> levels() const;
  std::vector<size_t> components() const;

  const Graph& graph_;
  std::vector<std::string> reasons_;
  std::vector<size_t> leaders_;  // A node goes wherever its leader, a later node or itself, goes.
  std::vector<bool> is_absorbed_;
};

// A constant that is computed is needed only where it is used. And ONNX Runtime fuses a node with
// the DequantizeLinear and QuantizeLinear around it, so those stay if the node does.
void Partitioner::find_leader(const Node& node) {
  if (is_absorbed_[node.index] || !is_claimed(node)) return;
  const Node* producer = node.sources.empty() ? nullptr : node.sources[0]->producer;
  if (node.op == "QuantizeLinear" && !is_fixed(node) && producer != nullptr &&
      !is_claimed(*producer)) {
    reasons_[node.index] = "it belongs to a node that is left";
    return;
  }
  if (is_fixed(node) || (node.op == "DequantizeLinear" && !node.output().is_output)) {
    std::unordered_set<size_t> users;
    bool is_wanted_elsewhere = false;
    for (const Edge* edge : node.outputs) {
      is_wanted_elsewhere |= edge->is_output;
      for (const Node* consumer : edge->consumers) {
        users.insert(leaders_[consumer->index]);
        is_wanted_elsewhere |= !is_claimed(*consumer);
      }
    }
    if (is_wanted_elsewhere || (is_fixed(node) && users.size() != 1)) {
      reasons_[node.index] = is_wanted_elsewhere ? "it belongs to a node that is left"
                                                 : "several nodes share its constant";
      return;
    }
    if (users.size() == 1) leaders_[node.index] = *users.begin();
  }
  for (const Node* absorbed : node.recipe.absorbed) {
    leaders_[absorbed->index] = leaders_[node.index];
    is_absorbed_[absorbed->index] = true;
    reasons_[absorbed->index].clear();
  }
}

// A node's level is the most times that a path to it passes from our nodes to others. No path
// between two of ours on one level can therefore leave them.
std::vector<int> Partitioner::levels() const {
  std::vector<int> levels(graph_.nodes.size());
  for (const Node& node : graph_.nodes) {
    int& level = levels[leaders_[node.index]];
    for (const Edge* edge : node.sources) {
      if (edge->producer == nullptr) continue;
      const bool leaves = is_claimed(*edge->producer) && !is_claimed(node);
      level = std::max(level, levels[leaders_[edge->producer->index]] + (leaves ? 1 : 0));
    }
  }
  return levels;
}

// Gives each of our nodes a number that it shares with all that it is joined to on its level.
std::vector<size_t> Partitioner::components() const {
  const std::vector<int> level = levels();
  std::vector<size_t> parents = leaders_;
  const auto root = [&](size_t index) {
    while (parents[index] != index) index = parents[index] = parents[parents[index]];
    return index;
  };
  for (const Node& node : graph_.nodes) {
    for (const Edge* edge : node.sources) {
      const Node* producer = edge->producer;
      if (producer != nullptr && is_claimed(*producer) && is_claimed(node) &&
          level[leaders_[producer->index]] == level[leaders_[node.index]]) {
        const size_t joined_to = root(node.index);
        parents[root(producer->index)] = joined_to;
      }
    }
  }
  for (size_t index = 0; index < parents.size(); ++index) parents[index] = root(index);
  return parents;
}

std::vector<Island> Partitioner::islands() const {
  const std::vector<size_t> component = components();
  std::map<size_t, Island> found;
  for (const Node& node : graph_.nodes) {
    if (!is_claimed(node)) continue;
    Island& island = found[component[node.index]];
    island.nodes.push_back(&node);
    if (!is_absorbed_[node.index] && !is_fixed(node)) island.emitted.push_back(&node);
  }
  std::vector<Island> islands;
  for (auto& [number, island] : found) {
    const auto is_outside = [&, number = number](const Node* node) {
      return node == nullptr || component[node->index] != number;
    };
    std::unordered_set<const Edge*> seen;
    for (const Node* node : island.nodes) {
      for (const Edge* edge : node->sources) {
        if (!edge->is_fixed() && is_outside(edge->producer) && seen.insert(edge).second) {
          island.inputs.push_back(edge);
        }
      }
      for (const Edge* edge : node->outputs) {
        if (edge != nullptr &&
            (edge->is_output || std::ranges::any_of(edge->consumers, is_outside))) {
          island.outputs.push_back(edge);
        }
      }
    }
    islands.push_back(std::move(island));
  }
  return islands;
}

}  // namespace

// Leaving a hopeless island may let its neighbours join, so the rest are judged only after that.
Partition partition(const Graph& graph, bool claims_all) {
  Partitioner partitioner(graph);
  for (const Island& island : partitioner.islands()) {
    if (!claims_all && std::ranges::none_of(island.nodes, is_convolution)) {
      partitioner.leave(island, "its island has no convolution");
    }
  }
  std::vector<Island> kept;
  for (Island& island : partitioner.islands()) {
    if (std::ranges::all_of(island.outputs, is_empty_list)) {
      partitioner.leave(island, "its island has no results");
    } else if (!claims_all && !is_worthwhile(island)) {
      partitioner.leave(island, "its island would not repay its edges");
    } else {
      kept.push_back(std::move(island));
    }
  }
  return {std::move(kept), std::move(partitioner).reasons()};
}

}  // namespace tilefold::onnx

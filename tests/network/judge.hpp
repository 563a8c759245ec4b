// Runs a graph's network, and compares it with its nodes one by one and with the formulas.
#pragma once

#include <string>
#include <vector>

#include "tests/network/graph.hpp"
#include "tests/network/pipelines.hpp"

namespace tilefold::graphs {

// How a call is made.
struct Manner {
  uint64_t layouts = 0;  // 0 makes every tensor channels-last, and any other number draws each.
  int threads = 1;
  bool brings_scratch = true;  // It is poisoned, and has just the size that the network asks for.
};

// A graph, and the network that it builds.
class Trial {
 public:
  explicit Trial(Graph graph) : graph_(std::move(graph)), values_(graph_.build(network_)) {}
  Trial(Graph graph, uint64_t seed_of_pipelines)
      : graph_(std::move(graph)),
        values_(graph_.build(draw_pipelines(network_, seed_of_pipelines))) {}

  const Graph& graph() const { return graph_; }
  const Network& network() const { return network_; }

  // Runs the inputs of a graph that differs from this one in their sizes at most. Every tensor
  // touches a guard page. Throws if anything but the outputs' elements was written.
  std::vector<Dense> run(const Graph& sized, const Manner& manner = {}) const;
  std::vector<Dense> run(const Manner& manner = {}) const { return run(graph_, manner); }

  // These are for channels-last tensors, on one thread.
  std::vector<Step> steps() const;
  size_t scratch_bytes() const;

  bool has(const Step& step, Id node) const;
  // Whether the node has no pass of its own: it is in no step, or only in those of convolutions.
  bool is_absorbed(const std::vector<Step>& steps, Id node) const;
  // Whether any element of an output depends on the node.
  bool is_needed(Id node) const;

  // Those of the graph, worked out once.
  const std::vector<double>& tolerances() const;
  // The graph and the steps, for a failure's message.
  std::string text() const;

 private:
  Graph graph_;
  Network network_;
  std::vector<Value> values_;
  mutable std::vector<double> tolerances_;
};

// Runs each node as a network of its own, and gives the graph's outputs. Throws unless each node's
// result is within its formula's bound, for the inputs that it had.
std::vector<Dense> run_unfused(const Graph& graph);

// How far each output may be from the formulas' values. To learn that, the formulas are run again
// with each node's result moved by all the error that it may have, up or down at random.
std::vector<double> tolerances_of(const Graph& graph);

// The outputs by the formulas.
std::vector<Dense> formula_outputs(const Graph& graph);

// Names the first element in which two lists of outputs differ by over its limit, or gives "".
// Without limits, they must have the same bits.
std::string difference(const std::vector<Dense>& got, const std::vector<Dense>& wanted,
                       const std::vector<double>& limits = {});

// What is wrong with the network's results, beside the unfused nodes and the formulas, or "".
std::string fault_of(const Trial& trial);

}  // namespace tilefold::graphs

// A network's plan for one call's shapes, layouts and workers: its actions with their own plans,
// and where in the call's scratch everything lies. Running it allocates nothing.
#pragma once

#include "network/pipeline/joining.hpp"
#include "network/planning/arena.hpp"
#include "network/planning/lowering.hpp"

namespace tilefold::impl::network {

// The tensors of one call of a network, and the caller's threads and memory.
struct NetworkCall {
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  Resources resources;

  PlanKey key() const { return {inputs, outputs, resources.executor.workers}; }
};

class NetworkPlan {
 public:
  NetworkPlan(const Graph& graph, const Program& program, const Shapes& shapes,
              const Pipelining& pipelining, const NetworkCall& call);

  bool serves(const NetworkCall& call) const { return key_.matches(call.key()); }
  int64_t scratch_bytes() const { return kLineBytes + action_scratch_ + arena_.bytes; }

  // Does whatever the first run would otherwise do.
  void make_ready(const NetworkCall& call) const;

  // If `seconds` is not empty, it receives the time of each step.
  void run(const NetworkCall& call, std::byte* scratch, std::span<double> seconds) const;

  const std::vector<Step>& steps() const { return lowered_.steps; }
  std::string name_of(const Step& step) const;  // That of its actions' plans.

 private:
  StoredKey key_;
  Lowered lowered_;
  Arena arena_;
  int64_t action_scratch_ = 0;  // All actions use the same, before the arena.
};

}  // namespace tilefold::impl::network

// A network is a graph that can be called. Its first call fixes the graph, rewrites it and packs
// its weights. After that it makes a plan for each set of shapes, as a layer does.
#pragma once

#include "network/plan.hpp"
#include "network/workspace.hpp"

namespace tilefold::impl::network {

// One step, as callers see it.
struct StepReport {
  std::string label;
  std::string operations;
  std::string plan;
  std::vector<Handle> nodes;
  double seconds = 0;
};

class Network {
 public:
  explicit Network(const Cpu& cpu) : graph_(cpu) {}

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  void set_pipelining(Pipelining pipelining) { pipelining_ = std::move(pipelining); }

  // Gives dense tensors without data.
  std::vector<Tensor> outputs_for(std::span<const Tensor> inputs, size_t output_count) const;

  void run(const NetworkCall& call) const;
  void prepare(const NetworkCall& call) const;
  int64_t scratch_bytes(const NetworkCall& call) const;
  std::vector<StepReport> steps(const NetworkCall& call, bool is_timed) const;

 private:
  using SharedPlan = std::shared_ptr<const NetworkPlan>;

  void require_counts(size_t inputs, size_t outputs) const;
  Shapes checked_shapes(const NetworkCall& call) const;
  const Program& fixed_program() const;
  SharedPlan plan_for(const NetworkCall& call, Keep keep) const;
  void run(const NetworkPlan& plan, const NetworkCall& call, std::span<double> seconds) const;

  mutable Graph graph_;
  Pipelining pipelining_;
  ForkSafeLocks& locks_ = ForkSafeLocks::next();
  mutable Program program_;  // It is made under the slow lock, and then never changes.
  mutable bool has_program_ = false;
  mutable std::atomic<bool> is_packed_ = false;
  mutable Workspace workspace_;

  // The latest plan stays even if the cache drops it, since one may be larger than the whole cache.
  mutable SharedPlan latest_;  // It is read and changed under the quick lock.
  PlanCache<NetworkPlan> plans_;
};

}  // namespace tilefold::impl::network

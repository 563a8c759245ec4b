#include "network/network.hpp"

#include <utility>

namespace tilefold::impl::network {
namespace {

void require_apart(const NetworkCall& call) {
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const auto require = [&](std::span<const Tensor> others, const char* kind) {
      for (size_t j = 0; j < others.size(); ++j) {
        if (overlap(call.outputs[i], others[j]))
          refuse("output ", i, " overlaps ", kind, j, ", but it must not");
      }
    };
    require(call.inputs, "input ");
    require(call.outputs.first(i), "output ");
  }
}

}  // namespace

void Network::require_counts(size_t inputs, size_t outputs) const {
  if (graph_.outputs().empty()) refuse("no value is marked as an output, but one must be");
  if (inputs != graph_.inputs().size() || outputs != graph_.outputs().size()) {
    refuse("the call has ", inputs, " inputs and ", outputs, " outputs, but the network has ",
           graph_.inputs().size(), " and ", graph_.outputs().size());
  }
}

std::vector<Tensor> Network::outputs_for(std::span<const Tensor> inputs,
                                         size_t output_count) const {
  require_counts(inputs.size(), output_count);
  const Shapes shapes(graph_, inputs);
  std::vector<Tensor> outputs;
  for (const Id id : graph_.outputs()) {
    outputs.emplace_back(Tensor::dense(nullptr, shapes[id])).type = graph_[id].type;
  }
  return outputs;
}

Shapes Network::checked_shapes(const NetworkCall& call) const {
  require_counts(call.inputs.size(), call.outputs.size());
  Shapes shapes(graph_, call.inputs);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& given = call.outputs[i];
    const Id id = graph_.outputs()[i];
    if (given.shape != shapes[id] || given.type != graph_[id].type) {
      refuse("output ", i, " is ", given.type, " of shape ", given.shape, ", but ",
             graph_.mention(graph_[id].number), " gives ", graph_[id].type, " of shape ",
             shapes[id]);
    }
    require_distinct_elements(given, concat("output ", i));
  }
  return shapes;
}

const Program& Network::fixed_program() const {
  const std::lock_guard lock(locks_.slow);
  if (!has_program_) {
    program_ = rewrite(graph_);
    has_program_ = true;
    graph_.fix();
    for (const Node& node : program_.nodes) {
      const auto* conv = node.as<node::Conv>();
      if (conv != nullptr && conv->filters) conv->filters->scale_in_place();
    }
  }
  return program_;
}

Network::SharedPlan Network::plan_for(const NetworkCall& call, Keep keep) const {
  const auto latest = [&] {
    const std::lock_guard lock(locks_.quick);
    return latest_;
  };
  if (SharedPlan plan = latest(); plan && keep == Keep::while_recent && plan->serves(call))
    return plan;
  if (!is_packed_) {
    checked_shapes(call);  // A call that is refused must leave the graph open.
    fixed_program().pack(graph_.cpu());
    is_packed_ = true;
  }
  SharedPlan plan = plans_.find(call.key(), keep, [&] {
    return std::make_shared<NetworkPlan>(graph_, program_, checked_shapes(call), pipelining_, call);
  });
  SharedPlan earlier;  // It is freed after the lock is released.
  const std::lock_guard lock(locks_.quick);
  earlier = std::exchange(latest_, plan);
  return plan;
}

void Network::run(const NetworkCall& call) const {
  require_apart(call);
  run(*plan_for(call, Keep::while_recent), call, {});
}

void Network::run(const NetworkPlan& plan, const NetworkCall& call,
                  std::span<double> seconds) const {
  call.resources.require_scratch(plan.scratch_bytes());
  if (call.resources.scratch) return plan.run(call, call.resources.scratch->data(), seconds);
  const Workspace::Lease lease(workspace_, plan.scratch_bytes());
  plan.run(call, lease.bytes(), seconds);
}

void Network::prepare(const NetworkCall& call) const {
  const SharedPlan plan = plan_for(call, Keep::for_good);
  plan->make_ready(call);
  if (!call.resources.scratch) workspace_.reserve(plan->scratch_bytes());
}

int64_t Network::scratch_bytes(const NetworkCall& call) const {
  return plan_for(call, Keep::while_recent)->scratch_bytes();
}

std::vector<StepReport> Network::steps(const NetworkCall& call, bool is_timed) const {
  if (is_timed) require_apart(call);
  const SharedPlan plan = plan_for(call, Keep::while_recent);
  std::vector<double> seconds(plan->steps().size());
  if (is_timed) run(*plan, call, seconds);
  std::vector<StepReport> reports;
  for (const Step& step : plan->steps()) {
    StepReport report{graph_.label_of(graph_[step.main].number),
                      "",
                      plan->name_of(step),
                      {},
                      seconds[reports.size()]};
    for (const Id id : step.nodes) {
      report.operations += concat(report.operations.empty() ? "" : " + ", graph_[id].name);
      const Handle handle = graph_.handle_of(graph_[id].number);
      if (report.nodes.empty() || report.nodes.back() != handle) report.nodes.push_back(handle);
    }
    if (step.nodes.empty()) report.operations = "output";
    reports.push_back(std::move(report));
  }
  return reports;
}

}  // namespace tilefold::impl::network

#include "network/plan.hpp"

#include <chrono>
#include <unordered_map>

#include "ops/core/log.hpp"

namespace tilefold::impl::network {
namespace {

// This is about what an operation takes, beside its tables.
constexpr int64_t kOperationBytes = 1 << 10;

}  // namespace

NetworkPlan::NetworkPlan(const Graph& graph, const Program& program, const Shapes& shapes,
                         const Pipelining& pipelining, const NetworkCall& call)
    : key_(call.key()),
      lowered_(join_pipelines(lower(graph, program, shapes, call.inputs, call.outputs), graph,
                              pipelining, call.resources.executor.workers)),
      arena_(lay_out_arena(lowered_.actions, lowered_.buffer_bytes)) {
  // Networks repeat their layers.
  std::unordered_map<std::string, std::shared_ptr<const Plan>> plans;
  for (const Step& step : steps()) {
    graph.naming(graph[step.main].number, [&] {
      for (Action& action : lowered_.actions_of(step)) {
        action.with_call(without_data, call.resources, [&](const Call& its) {
          std::shared_ptr<const Plan>& plan = plans[action.operation->plan_key(its)];
          if (!plan) plan = action.operation->plan_for(its);
          action.plan = plan;
        });
        action_scratch_ =
            std::max(action_scratch_, round_up(action.plan->scratch().bytes(), kLineBytes));
        plan_bytes_made() +=
            kOperationBytes + bytes_of(action.operands) + bytes_of(action.prologue_operands);
      }
    });
  }
  plan_bytes_made() +=
      std::ssize(plans) * kPlanOverheadBytes + bytes_of(lowered_.actions) + bytes_of(steps());
}

void NetworkPlan::make_ready(const NetworkCall& call) const {
  for (const Action& action : lowered_.actions) {
    action.with_call(without_data, call.resources,
                     [&](const Call& its) { action.operation->make_ready(*action.plan, its); });
  }
}

void NetworkPlan::run(const NetworkCall& call, std::byte* scratch,
                      std::span<double> seconds) const {
  scratch += -reinterpret_cast<uintptr_t>(scratch) % kLineBytes;
  const Resources resources{call.resources.executor, std::span(scratch, action_scratch_)};
  const auto locate = [&](const View& view) {
    Tensor tensor = view.tensor;
    if (view.memory == Memory::input) tensor.data = call.inputs[view.index].data;
    if (view.memory == Memory::output) tensor.data = call.outputs[view.index].data;
    if (view.memory == Memory::arena)
      tensor.data = scratch + action_scratch_ + arena_.offsets[view.index];
    tensor.data = moved(tensor.data, view.offset);
    return tensor;
  };
  using Clock = std::chrono::steady_clock;
  for (size_t i = 0; i < steps().size(); ++i) {
    const Clock::time_point start = seconds.empty() ? Clock::time_point() : Clock::now();
    for (const Action& action : lowered_.actions_of(steps()[i])) {
      action.with_call(locate, resources, [&](const Call& its) {
        run_logged(*action.operation, its,
                   [&] { action.operation->run_planned(*action.plan, its); });
      });
    }
    if (!seconds.empty()) seconds[i] = std::chrono::duration<double>(Clock::now() - start).count();
  }
}

std::string NetworkPlan::name_of(const Step& step) const {
  std::vector<std::string> names;
  std::string text;
  for (const Action& action : lowered_.actions_of(step)) {
    const std::string name = action.plan->explain().plan.name;
    if (std::ranges::count(names, name) == 0)
      text += concat(text.empty() ? "" : ", ", names.emplace_back(name));
  }
  return text;
}

}  // namespace tilefold::impl::network

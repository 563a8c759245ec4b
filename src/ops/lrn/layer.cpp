#include "ops/lrn/layer.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace tilefold::impl::lrn {
namespace {

const char* result_name(Pass pass) {
  return pass == Pass::forward ? "the output" : "the input's gradient";
}

void require_finite(const char* name, float value) {
  if (!std::isfinite(value)) refuse(name, " is ", std::to_string(value), ", but it must be finite");
}

void validate_shapes(const Call& call) {
  require_pass_without_weights(call.pass, call.grad_output.has_value());
  const Shape& shape = call.input.shape;
  if (shape.rank < 2) {
    refuse("the input has shape ", shape, ", but it must be (N, C) and up to 3 spatial axes");
  }
  const auto require_same = [&](const char* name, const Tensor& tensor) {
    if (tensor.shape == shape) return;
    refuse(name, " has shape ", tensor.shape, ", but it must have the input's shape ", shape);
  };
  if (call.grad_output) require_same("the output's gradient", *call.grad_output);
  require_same(result_name(call.pass), call.result);
  require_distinct_elements(call.result, result_name(call.pass));
  require_real(call.input, "the input");
  if (call.grad_output) require_real(*call.grad_output, "the output's gradient");
  require_real(call.result, result_name(call.pass));
}

void validate_memory(const Call& call) {
  if (overlap(call.input, call.result)) {
    refuse(result_name(call.pass), " overlaps the input, but it must not");
  }
  if (call.grad_output && overlap(*call.grad_output, call.result)) {
    refuse(result_name(call.pass), " overlaps the output's gradient, but it must not");
  }
}

std::unique_ptr<Driver> make_driver(const Problem& problem, const Target& target, int workers) {
  if (can_stream(problem, target)) return make_streams(problem, target);
  return can_sweep(problem) ? make_sweep(problem, target, workers) : make_tiles(problem, target);
}

}  // namespace

Layer::Layer(const Settings& settings, const Target& target)
    : settings_(settings), target_(target) {
  if (settings.window < 1) refuse("the window is ", settings.window, ", but it must be at least 1");
  require_finite("alpha", settings.alpha);
  require_finite("beta", settings.beta);
  require_finite("k", settings.k);
  const auto& [window, alpha, beta, k, region, convention] = settings;
  plans_.share_among_equal(window, alpha, beta, k, region, convention, target);
}

Layer::Plan Layer::make_plan(const Call& call) const {
  const int workers = call.resources.executor.workers;
  Plan plan{Workspace(workers)};
  Shape image = call.input.shape;
  image.extents[0] = 1;
  if (image.elements() == 0 || image.elements() == kHuge) return plan;  // No batch has any work.

  const Problem problem = make_problem(settings_, call.pass, call.tensors());
  // Another batch size may take another driver, and the scratch is to serve that too.
  plan.scratch =
      plan.workspace.each.add<float>(std::max(sweep_scratch(problem), tiles_scratch(problem)));
  if (call.input.shape.elements() > 0) plan.driver = make_driver(problem, target_, workers);
  return plan;
}

std::shared_ptr<const Layer::Plan> Layer::find(const Call& call, Keep keep) const {
  validate_shapes(call);
  const PerTensor<Tensor> tensors = call.tensors();
  const PlanKey key{.tensors = tensors,
                    .workers = call.resources.executor.workers,
                    .variant = static_cast<int>(call.pass)};
  return plans_.find(key, keep, [&] { return make_plan(call); });
}

void Layer::run(const Call& call) const {
  const std::shared_ptr<const Plan> plan = find(call, Keep::while_recent);
  call.resources.require_scratch(plan->workspace.bytes());
  if (!plan->driver) return;
  validate_memory(call);
  PerTensor<Pointer> data;
  std::ranges::transform(call.tensors(), data.begin(), [](const Tensor& tensor) {
    return Pointer{tensor.data, tensor.type};
  });
  plan->workspace.use(call.resources, [&](const Team& team, std::byte* start) {
    team.run(plan->driver->task_count(), [&](int worker, Team::Tasks tasks) {
      plan->driver->work(data, tasks, plan->scratch.in(plan->workspace.of_worker(worker, start)));
    });
  });
  zero_channel_padding(call.result);
}

void Layer::prepare(const Call& call) const {
  const std::shared_ptr<const Plan> plan = find(call, Keep::for_good);
  if (plan->driver) plan->workspace.reserve(call.resources);
}

int64_t Layer::scratch_bytes(const Call& call) const {
  return find(call, Keep::while_recent)->workspace.bytes();
}

Driver::Description Layer::describe(const Call& call) const {
  const std::shared_ptr<const Plan> plan = find(call, Keep::while_recent);
  return plan->driver ? plan->driver->describe()
                      : Driver::Description{"nothing", "", "The tensors are empty."};
}

}  // namespace tilefold::impl::lrn

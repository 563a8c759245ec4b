#include "ops/conv/training.hpp"

#include <utility>

#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/signatures.hpp"
#include "ops/conv/sparse/gradient.hpp"
#include "ops/conv/sparse/scheme.hpp"
#include "ops/conv/weights/handmade.hpp"
#include "ops/core/tiny_data.hpp"

namespace tilefold::impl::conv {
namespace {

Denormals denormals_of(const Call& call) {
  if (call.pass == Pass::backward_weights) return denormals_for_gradient(call.input, call.output);
  const Tensor& data = call.pass == Pass::backward_data ? call.output : call.input;
  return denormals_for(data, size_of_factor(call.given_weights()));
}

// Writes the weights' and the bias's gradients for an empty batch, which are 0.
void write_zeros(const Call& call) {
  float zero = 0;
  Roles(call).for_each([&](const Role& role) {
    if (role.is_written) copy_elements({&zero, role.tensor->shape}, *role.tensor);
  });
}

bool is_winograd(const Plan& plan) { return static_cast<const ConvPlan&>(plan).tile().has_value(); }

const std::optional<ZeroSampler>& sampler_of(const Plan& plan) {
  return static_cast<const ConvPlan&>(plan).sampler();
}

// Gives the problem of the bias's gradient alone: the output's gradient summed over all its pixels.
GradientProblem bias_problem(const Tensor& gradient, const Tensor& bias) {
  GradientProblem problem;
  problem.group_outputs = gradient.shape[1];
  problem.tensors = {broadcast(gradient, gradient.shape, "the output's gradient")};
  problem.bias = {.channel = bias.strides[0], .type = bias.type};
  for (int axis = 0; axis < gradient.shape.rank; ++axis) {
    if (axis != 1) {
      problem.axes[problem_axis(gradient.shape.rank, axis)] = {gradient.shape[axis],
                                                               gradient.shape[axis]};
    }
  }
  return problem;
}

}  // namespace

TrainingLayer::TrainingLayer(const Shape& weights, const Settings& settings, const Cpu& cpu)
    : Operation(cpu), geometry_(weights, settings) {
  if (!settings.post_ops.empty()) {
    refuse(
        "there are ", settings.post_ops.size(),
        " post-ops, but a convolution for training takes none, since they have no gradients here");
  }
  share_plans(weights, settings);
}

void TrainingLayer::validate_shapes(const Call& call) const {
  const Roles roles(call);
  geometry_.require_weights(call.given_weights().shape, roles.weights.name);
  geometry_.require_output(call.output.shape, call.input.shape, roles.output.name);
  if (call.bias) {
    if (call.pass == Pass::backward_data) {
      refuse("there is a bias, but the data gradient takes none");
    }
    geometry_.require_bias(call.bias->shape, roles.bias.name);
  }
  roles.for_each([](const Role& role) { require_real(*role.tensor, role.name); });
  roles.require_writable_results();
  require_unblocked(call.given_weights(), roles.weights.name);
}

Problem TrainingLayer::problem_of(const Call& call) const {
  validate_shapes(call);
  Problem problem =
      geometry_.with_tensors(geometry_.base_problem(call.pass, call.given_weights().type),
                             call.pass, call.input, call.output);
  problem.given_weights = geometry_.layout_of(call.given_weights(), call.pass);
  if (call.pass == Pass::backward_weights) return problem;
  if (problem.is_padded() || may_skip_zeros(problem)) problem.post_ops.push_back(kUnsignZeros);
  if (call.bias) {
    problem.has_bias = true;
    problem.post_ops.push_back({.kind = PostOpKind::add, .tensor = 1});
    problem.tensors.push_back(broadcast(*call.bias, call.output.shape, "bias"));
  }
  return problem;
}

// Whether the bias's gradient needs a plan of its own. A weight gradient's plan sums it from the
// tensor in the output's place, but a transposed convolution has the input there.
bool TrainingLayer::sums_bias_apart(const Call& call) const {
  return call.pass == Pass::backward_weights && call.bias && geometry_.settings().transposed;
}

GradientProblem TrainingLayer::gradient_problem_of(const Call& call, const Cpu& cpu) const {
  GradientProblem problem{problem_of(call), {}};
  problem.filters_are_inputs = geometry_.settings().transposed;
  if (call.bias && !geometry_.settings().transposed) {
    problem.bias = {.channel = call.bias->strides[0], .type = call.bias->type};
  }
  return call.pass == Pass::backward_weights ? in_faster_form(problem, cpu.target) : problem;
}

std::unique_ptr<Plan> TrainingLayer::make_plan(const Call& call, int variant,
                                               const Cpu& cpu) const {
  if (call.pass == Pass::backward_weights) return make_gradient_plan(call, variant, cpu);
  Problem problem = with_a_sample(problem_of(call));
  const int workers = call.resources.executor.workers;
  const Menu offered = variant == kFastest ? menu(problem) : Menu{};
  problem.finite_weights = variant != kAnyWeights;
  const int64_t allowance = scratch_allowance(problem, offered, cpu, workers);
  if (call.input.shape[0] == 0) return make_idle_plan(allowance);
  return with_scratch_demand(
      conv::make_plan(problem, choose_scheme(problem, offered, cpu, workers), cpu), allowance);
}

std::unique_ptr<Plan> TrainingLayer::make_gradient_plan(const Call& call, int variant,
                                                        const Cpu& cpu) const {
  const int workers = call.resources.executor.workers;
  GradientProblem problem = with_a_sample(gradient_problem_of(call, cpu));
  const Menu offered = variant == kFastest ? menu(problem) : Menu{};
  int64_t allowance = gradient_scratch_allowance(problem, offered, cpu, workers);
  if (sums_bias_apart(call)) {
    const GradientProblem only_bias = bias_problem(call.output, call.bias.value_or(Tensor{}));
    allowance = std::max(allowance, gradient_scratch_allowance(only_bias, {}, cpu, workers));
    if (variant == kOnlyBias) problem = only_bias;
  }
  if (call.input.shape[0] == 0) return make_idle_plan(allowance);
  const GradientScheme scheme = choose_gradient_scheme(problem, offered, cpu, workers);
  const std::optional<SparseGradient> sparse = sparse_gradient(problem, scheme, cpu);
  if (sparse && variant == kSparse) return conv::make_plan(sparse->problem, sparse->scheme, cpu);
  std::unique_ptr<ConvPlan> plan = conv::make_plan(problem, scheme, cpu);
  if (sparse) plan->look_for_zeros(sparse->problem, sparse->most_share, cpu.target);
  return with_scratch_demand(std::move(plan), allowance);
}

void TrainingLayer::make_ready(const Plan& plan, const Call& call) const {
  if (call.input.shape[0] == 0) return;
  const auto keep = [&](Variant variant) {
    find_plan(call, variant, Keep::for_good)->scratch().reserve(call.resources);
  };
  if (is_winograd(plan)) keep(kDirect);
  if (sampler_of(plan)) keep(kSparse);
  if (sums_bias_apart(call)) keep(kOnlyBias);
}

bool TrainingLayer::must_be_exact(const Call& call) const {
  if (geometry_.settings().algorithm != Algorithm::automatic) return false;
  if (call.pass == Pass::backward_weights) return are_whole(call.output, call.input);
  return are_handmade(call.given_weights().data,
                      geometry_.layout_of(call.given_weights(), Pass::forward),
                      geometry_.base_problem(Pass::forward, call.given_weights().type));
}

void TrainingLayer::execute(const Plan& plan, const Call& call) const {
  if (call.input.shape[0] == 0) return write_zeros(call);
  const auto runs = [&](Variant variant) {
    return run_with(*find_plan(call, variant, Keep::while_recent), call);
  };
  const std::optional<ZeroSampler>& sampler = sampler_of(plan);
  const Tensor& input = geometry_.settings().transposed ? call.output : call.input;
  const bool is_done = sampler && sampler->accepts({input.data})  ? runs(kSparse)
                       : is_winograd(plan) && must_be_exact(call) ? runs(kDirect)
                                                                  : run_with(plan, call);
  if (!is_done) runs(call.pass == Pass::backward_weights ? kDirect : kAnyWeights);
  if (sums_bias_apart(call)) {
    find_plan(call, kOnlyBias, Keep::while_recent)
        ->run(call, {.tensors = &call.output.data, .denormals = denormals_for(call.output)});
  }
  zero_channel_padding(call.result());
}

// A plan always reads its `input`, so the two tensors change places where the data flows backward.
bool TrainingLayer::run_with(const Plan& plan, const Call& call) const {
  Call plain = call;
  if (call.pass == Pass::backward_data ||
      (call.pass == Pass::backward_weights && geometry_.settings().transposed)) {
    std::swap(plain.input, plain.output);
  }
  const std::array tensors{plain.output.data, call.bias ? call.bias->data : nullptr};
  std::atomic<bool> spoiled = false;
  plan.run(plain,
           {.tensors = tensors.data(), .denormals = denormals_of(call), .spoiled = &spoiled});
  return !spoiled;
}

void TrainingLayer::add_rivals(const Call& call, Explanation& explanation) const {
  const GradientProblem problem = gradient_problem_of(call, cpu_);
  const Menu offered = menu(problem);
  const int workers = call.resources.executor.workers;
  compare(
      explanation,
      call.pass == Pass::backward_weights
          ? describe_all(candidate_gradient_schemes(problem, offered, cpu_, workers), problem, cpu_)
          : describe_all(candidate_schemes(problem, offered, cpu_, workers), problem, cpu_),
      offered, reason_to_stay_direct(geometry_, problem, cpu_));
}

}  // namespace tilefold::impl::conv

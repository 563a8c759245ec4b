#include "ops/conv/plan.hpp"

#include "ops/conv/planning/explain.hpp"

namespace tilefold::impl::conv {

void ConvPlan::compute(const Run& run) const {
  const Call& call = run.call;
  const auto data_of = [](const std::optional<Tensor>& tensor) {
    return tensor ? tensor->data : nullptr;
  };
  Pointers pointers{run.extras,         call.input.data,        data_of(call.weights),
                    data_of(call.bias), call.prologue_operands, &call.quantization};
  std::optional<OutputTally> tally;
  if (meter_) pointers.tally = &tally.emplace(*meter_, call, run.shared);
  convolve(pointers, run.team, run.shared);
}

void ConvPlan::measure_output(const Call& call, const Target& target) {
  meter_.emplace(call, tile_.has_value(), target, scratch_);
  explanation_.plan.name += " with moments";
}

void ConvPlan::look_for_zeros(const Problem& problem, double most_share, const Target& target) {
  sampler_.emplace(problem, most_share, target);
  explanation_.plan.details += skipping_zeros(most_share);
}

std::unique_ptr<ConvPlan> make_plan(const Problem& problem, const Scheme& scheme, const Cpu& cpu) {
  std::unique_ptr<ConvPlan> plan;
  if (const WinogradScheme* winograd = scheme.winograd()) {
    plan = make_winograd_plan(problem, *winograd, scheme.workers, cpu);
    plan->tile_ = winograd->tile;
  } else if (const auto* direct = std::get_if<DirectScheme>(&scheme.method)) {
    plan = make_direct_plan(with_long_rows(problem), *direct, scheme.workers, cpu);
  } else {
    plan = make_depthwise_plan(with_long_rows(problem), std::get<DepthwiseScheme>(scheme.method),
                               scheme.workers, cpu);
  }
  if (!problem.prologue.empty()) {
    plan->probe_.emplace(problem.input, problem.prologue, problem.input_channels(), cpu.target);
  }
  plan->explanation_ = explain(scheme, problem, cpu);
  return plan;
}

std::unique_ptr<ConvPlan> make_plan(const GradientProblem& problem, const GradientScheme& scheme,
                                    const Cpu& cpu) {
  std::unique_ptr<ConvPlan> plan = scheme.order.tile
                                       ? make_winograd_gradient(problem, scheme, cpu)
                                       : make_direct_gradient(with_long_rows(problem), scheme, cpu);
  plan->tile_ = scheme.order.tile;
  plan->explanation_ = {.plan = describe(scheme, problem, cpu),
                        .winograd = plan->tile_.has_value()};
  return plan;
}

}  // namespace tilefold::impl::conv

#include "ops/core/operation.hpp"

#include "base/matrix_permission.hpp"

namespace tilefold::impl {

void Operation::run(const Call& call) const {
  const auto plan = find_plan(call, variant_of(call), Keep::while_recent);
  call.resources.require_scratch(plan->scratch_bytes());
  if (call.result().shape.elements() == 0) return;
  const bool in_place = works_in_place() && call.output.is_same_view(call.input);
  if (!in_place) Roles(call).require_no_overlap();
  execute(*plan, call);
}

void Operation::prepare(const Call& call) const {
  const auto plan = find_plan(call, variant_of(call), Keep::for_good);
  if (call.result().shape.elements() == 0) return;
  make_ready(*plan, call);
  plan->scratch().reserve(call.resources);
}

int64_t Operation::scratch_bytes(const Call& call) const {
  return find_plan(call, variant_of(call), Keep::while_recent)->scratch_bytes();
}

Explanation Operation::explain(const Call& call) const {
  const auto plan = find_plan(call, variant_of(call), Keep::while_recent);
  Explanation explanation = plan->explain();
  explanation.scratch_bytes = plan->scratch_bytes();
  if (call.input.shape.elements() > 0) add_rivals(call, explanation);
  return explanation;
}

int Operation::variant_of(const Call& call) const {
  require_no_operands(call.operands.size());
  call.quantization.require_none();
  return 0;
}

std::shared_ptr<const Plan> Operation::find_plan(const Call& call, int variant, Keep keep) const {
  constexpr int kPasses = 3;
  std::array<Tensor, 6> tensors;
  size_t count = 0;
  Roles(call).for_each([&](const Role& role) { tensors[count++] = *role.tensor; });
  const PlanKey key{std::span(tensors).first(count), call.operands, call.resources.executor.workers,
                    variant * kPasses + static_cast<int>(call.pass), call.prologue_operands};
  return plans_.find(key, keep, [&] { return plan_for(call, variant); });
}

std::unique_ptr<Plan> Operation::plan_for(const Call& call, int variant) const {
  try {
    return make_plan(call, variant, cpu_);
  } catch (const MatricesRefused&) {
    return make_plan(call, variant, without_matrices(cpu_));
  }
}

std::unique_ptr<Plan> Operation::plan_for(const Call& call) const {
  return plan_for(call, variant_of(call));
}

std::string Operation::plan_key(const Call& call) const {
  Signature key(plans_.identity(), variant_of(call), call.pass, call.resources.executor.workers,
                call.weights.has_value(), call.bias.has_value());
  const auto add = [&](const Tensor& tensor) {
    key.add(tensor.shape, tensor.strides, tensor.type, tensor.block);
  };
  Roles(call).for_each([&](const Role& role) { add(*role.tensor); });
  std::ranges::for_each(call.operands, add);
  std::ranges::for_each(call.prologue_operands, add);
  return key.bytes();
}

void Operation::run_plan(const Plan& plan, const Call& call, Extras extras) const {
  TensorPointers tensors;
  post_ops_.locate(call.result(), call.operands, tensors);
  extras.tensors = tensors.data();
  plan.run(call, extras);
  zero_channel_padding(call.result());
}

}  // namespace tilefold::impl

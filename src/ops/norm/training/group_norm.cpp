// Checks a pass's tensors, of which there are more than a Call names, and hands them to its plan.
#include "ops/norm/training/group_norm.hpp"

#include "ops/norm/parameters.hpp"
#include "ops/norm/training/plans.hpp"

namespace tilefold::impl::norm {
namespace {

Role optional_role(const std::optional<Tensor>& tensor, const char* name, bool is_written) {
  return {tensor ? &*tensor : nullptr, name, is_written};
}

// Refuses tensors whose shape is not `shape`, and those that cannot be read or written.
void require_all(std::span<const Role> roles, const Shape& shape) {
  for (const auto& [tensor, name, is_written] : roles) {
    if (tensor == nullptr) continue;
    if (tensor->shape != shape) {
      refuse(name, " has shape ", tensor->shape, ", but it must have ", shape);
    }
    require_real(*tensor, name);
    if (is_written) require_distinct_elements(*tensor, name);
  }
}

// The roles are the statistics, then `images` tensors of the input's shape, and then the rest.
void require_fitting(std::span<const Role> roles, size_t images, const Shape& input,
                     const Shape& statistics) {
  require_dense_floats(*roles[0].tensor, statistics, roles[0].name);
  require_all(roles.subspan(1, images), input);
  require_all(roles.subspan(1 + images), {1, {input[1]}});
  for (const Role& result : roles) {
    if (!result.is_written || result.tensor == nullptr) continue;
    for (const Role& other : roles) {
      if (&other != &result && other.tensor != nullptr && overlap(*result.tensor, *other.tensor)) {
        refuse(result.name, " overlaps ", other.name, ", but it must not");
      }
    }
  }
}

Call forward_call(const GroupNorm::Forward& tensors, const Resources& resources) {
  return {.input = tensors.input,
          .output = tensors.output,
          .weights = tensors.scale,
          .bias = tensors.shift,
          .operands = {&tensors.statistics, 1},
          .resources = resources};
}

}  // namespace

GroupNorm::GroupNorm(int64_t groups, float epsilon, const Cpu& cpu)
    : Operation(cpu), groups_(groups), coefficients_(groups, epsilon, cpu) {
  share_plans(groups, epsilon);
}

void GroupNorm::forward(const Forward& tensors, const Resources& resources) const {
  const auto& [input, scale, shift, output, statistics] = tensors;
  const std::array roles{Role{&statistics, "the statistics tensor", true},
                         Role{&input, "the input", false}, Role{&output, "the output", true},
                         optional_role(scale, "the scale", false),
                         optional_role(shift, "the shift", false)};
  require_fitting(roles, 2, input.shape, coefficients_.output_shape(input.shape));
  run(forward_call(tensors, resources));
}

void GroupNorm::backward(const Backward& tensors, const Resources& resources) const {
  const auto& [grad_output, input, scale, statistics, grad_input, grad_scale, grad_shift] = tensors;
  const std::array roles{Role{&statistics, "the statistics tensor", false},
                         Role{&input, "the input", false},
                         Role{&grad_output, "the output's gradient", false},
                         Role{&grad_input, "the input's gradient", true},
                         optional_role(scale, "the scale", false),
                         optional_role(grad_scale, "the scale's gradient", true),
                         optional_role(grad_shift, "the shift's gradient", true)};
  require_fitting(roles, 3, input.shape, coefficients_.output_shape(input.shape));
  const std::array operands{statistics, grad_scale.value_or(Tensor{}),
                            grad_shift.value_or(Tensor{})};
  run({.pass = Pass::backward_data,
       .input = grad_input,
       .output = grad_output,
       .weights = scale,
       .saved_input = input,
       .operands = operands,
       .resources = resources});
  if (input.shape.elements() > 0) return;
  for (int64_t channel = 0; channel < input.shape[1] && (grad_scale || grad_shift); ++channel) {
    for (const int which : {kGradScale, kGradShift}) write_parameter(operands[which], channel, 0);
  }
}

Explanation GroupNorm::explain_forward(const Forward& tensors) const {
  return explain(forward_call(tensors, {}));
}

std::unique_ptr<Plan> GroupNorm::make_plan(const Call& call, int /*variant*/,
                                           const Cpu& cpu) const {
  if (call.input.shape.elements() == 0) return make_idle_plan();
  if (call.pass == Pass::forward) return make_forward_plan(call, coefficients_, cpu);
  return make_backward_plan(call, groups_ == 0 ? call.input.shape[1] : groups_, cpu);
}

}  // namespace tilefold::impl::norm

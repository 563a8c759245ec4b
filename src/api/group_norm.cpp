// This file defines the C functions of the group norm for training.
#include "ops/norm/training/group_norm.hpp"

#include "api/calls.hpp"

struct tilefold_group_norm final : tilefold::impl::norm::GroupNorm {
  using GroupNorm::GroupNorm;
};

namespace tilefold::impl::api {
namespace {

Resources resources_alone(const tilefold_call* call) {
  const tilefold_call given = call_or_default(call);
  require_no_operands(given.operand_count);
  to_quantizations(given, Data::unused).require_none();
  return to_resources(given);
}

}  // namespace
}  // namespace tilefold::impl::api

using namespace tilefold::impl;

tilefold_status tilefold_group_norm_create(int64_t groups, float epsilon,
                                           tilefold_group_norm** norm) {
  return api::create("group_norm", norm,
                     [&] { return new tilefold_group_norm(groups, epsilon, host_cpu()); });
}

void tilefold_group_norm_destroy(tilefold_group_norm* norm) { delete norm; }

tilefold_status tilefold_group_norm_forward(
    const tilefold_group_norm* norm, const tilefold_tensor* input, const tilefold_tensor* scale,
    const tilefold_tensor* shift, const tilefold_tensor* output, const tilefold_tensor* statistics,
    const tilefold_call* call) {
  using namespace api;
  return guarded("group_norm", [&] {
    required(norm, "the layer")
        .forward({to_tensor(input, "the input", Data::needed),
                  to_optional_tensor(scale, "the scale", Data::needed),
                  to_optional_tensor(shift, "the shift", Data::needed),
                  to_tensor(output, "the output", Data::needed),
                  to_tensor(statistics, "the statistics tensor", Data::needed)},
                 resources_alone(call));
  });
}

tilefold_status tilefold_group_norm_backward(
    const tilefold_group_norm* norm, const tilefold_tensor* grad_output,
    const tilefold_tensor* input, const tilefold_tensor* scale, const tilefold_tensor* statistics,
    const tilefold_tensor* grad_input, const tilefold_tensor* grad_scale,
    const tilefold_tensor* grad_shift, const tilefold_call* call) {
  using namespace api;
  return guarded("group_norm", [&] {
    required(norm, "the layer")
        .backward({to_tensor(grad_output, "the output's gradient", Data::needed),
                   to_tensor(input, "the input", Data::needed),
                   to_optional_tensor(scale, "the scale", Data::needed),
                   to_tensor(statistics, "the statistics tensor", Data::needed),
                   to_tensor(grad_input, "the input's gradient", Data::needed),
                   to_optional_tensor(grad_scale, "the scale's gradient", Data::needed),
                   to_optional_tensor(grad_shift, "the shift's gradient", Data::needed)},
                  resources_alone(call));
  });
}

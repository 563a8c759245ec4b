#include "ops/pool/layer.hpp"

#include "ops/core/command_line.hpp"
#include "ops/pool/plan.hpp"
#include "ops/pool/tiled/plans.hpp"

namespace tilefold::impl::pool {

Layer::Layer(const Settings& settings, std::span<const PostOpSetting> post_ops, const Cpu& cpu)
    : Operation(cpu), settings_(settings), post_op_settings_(post_ops.begin(), post_ops.end()) {
  validate(settings);
  const int rank = settings.spatial_rank > 0 ? static_cast<int>(settings.spatial_rank) + 2 : 0;
  for (size_t i = 0; i < post_ops.size(); ++i) {
    post_ops_.add(post_ops[i], concat("post-op ", i), rank);
  }
  const auto& [kind, window, stride, dilation, before, after, spatial_rank, ceil_mode] = settings;
  share_plans(kind, window, stride, dilation, before, after, spatial_rank, ceil_mode, post_ops);
}

int Layer::variant_of(const Call& call) const {
  call.quantization.require_none();
  if (call.pass == Pass::forward) return 0;
  require_no_operands(call.operands.size());
  if (!post_op_settings_.empty()) {
    refuse("the pass is backward, but a layer with post-ops runs only forward");
  }
  return 0;
}

Problem Layer::problem_of(const Call& call) const {
  const Roles roles(call);
  const Shape& input = call.input_values().shape;
  if (const Shape wanted = output_shape(input); call.output.shape != wanted) {
    refuse(roles.output.name, " has shape ", call.output.shape, ", but an input of shape ", input,
           " gives ", wanted);
  }
  Problem problem(settings_, input);
  if (call.pass != Pass::forward) {
    if (call.input.shape != input) {
      refuse(roles.input.name, " has shape ", call.input.shape,
             ", but it must have the input's shape ", input);
    }
    if (gradient_reads_input()) require_real(call.input_values(), roles.saved_input.name);
    require_real(call.output, roles.output.name);
    require_real(call.input, roles.input.name);
    Point image = problem.inputs();
    image[kBatch] = 1;
    if (settings_.kind == Kind::max && volume(image) > int64_t{1} << 32) {
      refuse("the input has shape ", input,
             ", but for the gradient of a maximum an image must have at most 2^32 pixels");
    }
    problem.grad_output = strides_of(call.output);
  }
  roles.require_writable_results();
  problem.input = strides_of(call.input_values());
  problem.tensors = {strides_of(call.result())};
  post_ops_.append_to(problem, call.result(), call.operands);
  return problem;
}

std::unique_ptr<Plan> Layer::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  const Problem problem = problem_of(call);
  Shape image = call.input.shape;
  image.extents[0] = 1;
  // An empty batch still gets a real plan, so that it reports the scratch that any other batch
  // needs. The idle plan is only for an image that is empty, or too large to exist.
  if (image.elements() == 0 || image.elements() >= kHuge) return make_idle_plan();
  Cpu narrowed = cpu;  // A vector must lie within one block of channels.
  narrowed.target =
      cpu.target.narrowed_to(std::max(call.input_values().block, call.result().block));
  const int workers = call.resources.executor.workers;
  std::unique_ptr<Plan> plan = problem.grad_output ? make_max_gradient_plan(problem, cpu, workers)
                                                   : make_planar_plan(problem, cpu, workers);
  if (!plan) plan = std::make_unique<PoolPlan>(problem, narrowed, workers);
  return with_scratch_demand(std::move(plan), 0);
}

std::string Layer::command_line(const Call& call) const {
  static constexpr std::array kKinds{"max", "avg_np", "avg_p"};
  const Shape& input = call.input.shape;
  std::string text = concat(
      "--pool --dir=", direction_of(call.pass, false), " --dt=", call.input.type, ":",
      call.output.type, " --alg=", kKinds.at(int(settings_.kind)), " --tag=", tag_of(call.input),
      post_op_flag(post_op_settings_, call.operands, input.rank), " mb", input[0], "ic", input[1]);
  for (int axis = 0; axis < input.rank - 2; ++axis) {
    const bool whole = settings_.window[axis] == kWholeAxis;
    text += axis_descriptor(input, call.output.shape, axis,
                            whole ? input[axis + 2] : settings_.window[axis],
                            whole ? 1 : settings_.stride[axis], settings_.dilation[axis],
                            settings_.padding_before[axis]);
  }
  return text;
}

}  // namespace tilefold::impl::pool

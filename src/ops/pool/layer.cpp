#include "ops/pool/layer.hpp"

#include "ops/conv/geometry.hpp"
#include "ops/conv/signatures.hpp"

namespace tilefold::impl::pool {
namespace {

const char* result_name(Pass pass) {
  return pass == Pass::forward ? "the output" : "the input's gradient";
}

Strides strides_of(const Tensor& tensor) { return conv::broadcast(tensor, tensor.shape, {}); }

int64_t bytes_for(const std::optional<Driver>& driver) {
  return driver ? driver->workspace().bytes() : 0;
}

}  // namespace

Layer::Layer(const Settings& settings, std::span<const conv::PostOpSetting> post_ops,
             const Cpu& cpu)
    : settings_(settings), cpu_(cpu) {
  validate(settings);
  const int rank = settings.spatial_rank > 0 ? static_cast<int>(settings.spatial_rank) + 2 : 0;
  for (size_t i = 0; i < post_ops.size(); ++i) {
    post_ops_.add(post_ops[i], concat("post-op ", i), rank);
  }
  const auto& [kind, window, stride, dilation, before, after, spatial_rank, ceil_mode] = settings;
  drivers_.share_among_equal(kind, window, stride, dilation, before, after, spatial_rank, ceil_mode,
                             post_ops, cpu);
}

void Layer::validate_pass(const Call& call) const {
  require_pass_without_weights(call.pass, call.grad_output.has_value());
  if (call.pass != Pass::forward && !post_ops_.post_ops().empty()) {
    refuse("the pass is backward, but a layer with post-ops runs only forward");
  }
}

Problem Layer::problem_of(const Call& call) const {
  const Shape& input = call.input.shape;
  const Tensor& output = call.grad_output ? *call.grad_output : call.result;
  if (const Shape wanted = output_shape(input); output.shape != wanted) {
    refuse(call.grad_output ? "the output's gradient" : "the output", " has shape ", output.shape,
           ", but an input of shape ", input, " gives ", wanted);
  }
  Problem problem(settings_, input);
  if (call.grad_output) {
    if (call.result.shape != input) {
      refuse("the input's gradient has shape ", call.result.shape,
             ", but it must have the input's shape ", input);
    }
    if (reads_input(call.pass)) require_real(call.input, "the input");
    require_real(output, "the output's gradient");
    require_real(call.result, "the input's gradient");
    Point image = problem.inputs();
    image[kBatch] = 1;
    if (settings_.kind == Kind::max && conv::volume(image) > int64_t{1} << 32) {
      refuse("the input has shape ", input,
             ", but for the gradient of a maximum an image must have at most 2^32 pixels");
    }
    problem.grad_output = strides_of(output);
  }
  require_distinct_elements(call.result, result_name(call.pass));
  problem.depthwise.input = strides_of(call.input);
  problem.depthwise.tensors = {strides_of(call.result)};
  post_ops_.append_to(problem.depthwise, call.result, call.operands);
  return problem;
}

std::shared_ptr<const std::optional<Driver>> Layer::driver(const Call& call, Keep keep) const {
  validate_pass(call);
  const std::array tensors{call.input, call.grad_output.value_or(Tensor{}), call.result};
  const int workers = call.resources.executor.workers;
  return drivers_.find({tensors, call.operands, workers, static_cast<int>(call.pass)}, keep, [&] {
    const Problem problem = problem_of(call);
    std::optional<Driver> driver;
    Shape image = call.input.shape;
    image.extents[0] = 1;
    // An empty batch is planned for, so that its scratch serves any other that can exist.
    if (image.elements() == 0 || image.elements() >= kHuge) return driver;
    Cpu cpu = cpu_;
    cpu.target = target_for_blocks(cpu.target, std::max(call.input.block, call.result.block));
    driver.emplace(problem, cpu, workers);
    return driver;
  });
}

void Layer::run(const Call& call) const {
  const auto found = driver(call, Keep::while_recent);
  call.resources.require_scratch(bytes_for(*found));
  if (!*found || call.result.shape.elements() == 0) return;
  if (reads_input(call.pass) && overlap(call.input, call.result)) {
    refuse(result_name(call.pass), " overlaps the input, but it must not");
  }
  if (call.grad_output && overlap(*call.grad_output, call.result)) {
    refuse("the input's gradient overlaps the output's gradient, but it must not");
  }
  conv::TensorPointers tensors;
  post_ops_.locate(call.result, call.operands, tensors);
  (*found)->run({.input = call.input.data, .tensors = tensors.data()},
                call.grad_output ? call.grad_output->data : nullptr, call.resources);
  zero_channel_padding(call.result);
}

void Layer::prepare(const Call& call) const {
  const auto found = driver(call, Keep::for_good);
  if (*found && call.result.shape.elements() > 0) (*found)->workspace().reserve(call.resources);
}

int64_t Layer::scratch_bytes(const Call& call) const {
  return bytes_for(*driver(call, Keep::while_recent));
}

}  // namespace tilefold::impl::pool

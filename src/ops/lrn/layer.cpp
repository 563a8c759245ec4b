#include "ops/lrn/layer.hpp"

#include <algorithm>
#include <cmath>

#include "ops/core/command_line.hpp"
#include "ops/lrn/plan.hpp"

namespace tilefold::impl::lrn {
namespace {

void require_finite(const char* name, float value) {
  if (!std::isfinite(value)) refuse(name, " is ", std::to_string(value), ", but it must be finite");
}

void validate_tensors(const Call& call) {
  const Shape& shape = call.input_values().shape;
  if (shape.rank < 2) {
    refuse("the input has shape ", shape, ", but it must be (N, C) and up to 3 spatial axes");
  }
  Roles(call).require_real_and_alike(shape);
}

std::unique_ptr<Plan> choose_plan(const Problem& problem, const Target& target, int workers) {
  if (can_stream(problem, target)) return make_streams(problem, target, workers);
  return can_sweep(problem) ? make_sweep(problem, target, workers)
                            : make_tiles(problem, target, workers);
}

}  // namespace

Layer::Layer(const Settings& settings, const Cpu& cpu) : Operation(cpu), settings_(settings) {
  if (settings.window < 1) refuse("the window is ", settings.window, ", but it must be at least 1");
  require_finite("alpha", settings.alpha);
  require_finite("beta", settings.beta);
  require_finite("k", settings.k);
  const auto& [window, alpha, beta, k, region, convention] = settings;
  share_plans(window, alpha, beta, k, region, convention);
}

std::unique_ptr<Plan> Layer::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  validate_tensors(call);
  Shape image = call.input.shape;
  image.extents[0] = 1;
  if (image.elements() == 0 || image.elements() == kHuge) return make_idle_plan();

  const int workers = call.resources.executor.workers;
  const Problem problem = make_problem(settings_, call.pass, tensors_of(call));
  Scratch most(workers);  // Another batch size may take another kind of plan.
  most.each.add<float>(std::max(sweep_scratch(problem), tiles_scratch(problem)));
  if (call.input.shape.elements() == 0) return make_idle_plan(most.bytes());
  return with_scratch_demand(choose_plan(problem, cpu.target, workers), most.bytes());
}

std::string Layer::command_line(const Call& call) const {
  const Shape& shape = call.input.shape;
  std::string text =
      concat("--lrn --dir=", direction_of(call.pass, false), " --dt=", call.input_values().type,
             settings_.region == Region::within_channel ? " --alg=within" : "",
             " --tag=", tag_of(call.input_values()), " mb", shape[0], "ic", shape[1]);
  for (int axis = 0; axis < shape.rank - 2; ++axis) {
    text += concat("i", axis_letter(shape, axis), shape[axis + 2]);
  }
  return concat(text, "_ls", settings_.window, "alpha", real_text(settings_.alpha), "beta",
                real_text(settings_.beta), "k", real_text(settings_.k));
}

}  // namespace tilefold::impl::lrn

#include "ops/conv/training.hpp"

#include "base/matrix_permission.hpp"
#include "ops/conv/gradient/driver.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/weights/handmade.hpp"
#include "ops/conv/signatures.hpp"
#include "ops/conv/tiny_data.hpp"

namespace tilefold::impl::conv {
namespace {

struct Role {
  const Tensor* tensor;  // None for an absent bias.
  const char* name;
  bool written;
};

struct Roles {
  Role input;
  Role weights;
  Role bias;
  Role output;

  std::array<Role, 4> all() const { return {input, weights, bias, output}; }
};

Roles roles_of(const TrainingCall& call) {
  const bool forward = call.pass == Pass::forward;
  const bool data = call.pass == Pass::backward_data;
  const bool weights = call.pass == Pass::backward_weights;
  return {{&call.input, data ? "the input's gradient" : "the input", data},
          {&call.weights, weights ? "the weights' gradient" : "the weight tensor", weights},
          {call.bias ? &*call.bias : nullptr, weights ? "the bias's gradient" : "bias", weights},
          {&call.output, forward ? "the output" : "the output's gradient", forward}};
}

void require_no_overlap(const Roles& roles) {
  for (const Role& result : roles.all()) {
    if (!result.written || result.tensor == nullptr) continue;
    for (const Role& other : roles.all()) {
      if (other.tensor == nullptr || other.tensor == result.tensor) continue;
      if (overlap(*result.tensor, *other.tensor)) {
        refuse(result.name, " overlaps ", other.name, ", but it must not");
      }
    }
  }
}

// A weight gradient multiplies two tensors of data, of which either may be tiny.
Denormals denormals_of(const TrainingCall& call) {
  if (call.pass != Pass::backward_data && denormals_for(call.input) == Denormals::kept) {
    return Denormals::kept;
  }
  return call.pass == Pass::forward ? Denormals::flushed : denormals_for(call.output);
}

// The gradients of an empty batch.
void write_zeros(const Roles& roles) {
  float zero = 0;
  for (const Role& role : roles.all()) {
    if (role.written && role.tensor != nullptr) {
      copy_elements({&zero, role.tensor->shape}, *role.tensor);
    }
  }
}

// The sum of the output's gradient over all its pixels, and nothing else.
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
    : cpu_(cpu), geometry_(weights, settings) {
  if (!settings.post_ops.empty()) {
    refuse(
        "there are ", settings.post_ops.size(),
        " post-ops, but a convolution for training takes none, since they have no gradients here");
  }
  entries_.share_among_equal(weights, settings, cpu);
}

void TrainingLayer::validate_shapes(const TrainingCall& call) const {
  const Roles roles = roles_of(call);
  geometry_.require_weights(call.weights.shape, roles.weights.name);
  geometry_.require_output(call.output.shape, call.input.shape, roles.output.name);
  if (call.bias) {
    if (call.pass == Pass::backward_data) {
      refuse("there is a bias, but the data gradient takes none");
    }
    geometry_.require_bias(call.bias->shape, roles.bias.name);
  }
  for (const Role& role : roles.all()) {
    if (role.tensor == nullptr) continue;
    require_real(*role.tensor, role.name);
    if (role.written) require_distinct_elements(*role.tensor, role.name);
  }
  require_unblocked(call.weights, roles.weights.name);
}

Problem TrainingLayer::problem_of(const TrainingCall& call) const {
  validate_shapes(call);
  Problem problem = geometry_.with_tensors(geometry_.base_problem(call.pass, call.weights.type),
                                           call.pass, call.input, call.output);
  problem.given_weights = geometry_.layout_of(call.weights, call.pass);
  if (call.pass == Pass::backward_weights) return problem;
  if (problem.is_padded()) problem.post_ops.push_back(kUnsignZeros);
  if (call.bias) {
    problem.has_bias = true;
    problem.post_ops.push_back({.kind = PostOpKind::add, .tensor = 1});
    problem.tensors.push_back(broadcast(*call.bias, call.output.shape, "bias"));
  }
  return problem;
}

// In a transposed convolution, the bias belongs to the tensor that the sum takes as its input.
GradientProblem TrainingLayer::gradient_problem_of(const TrainingCall& call) const {
  GradientProblem problem{problem_of(call), {}};
  if (call.bias && !geometry_.settings().transposed) {
    problem.bias = {.channel = call.bias->strides[0], .type = call.bias->type};
  }
  return call.pass == Pass::backward_weights ? in_faster_form(problem, cpu_.target) : problem;
}

Menu TrainingLayer::menu(const Problem& problem) const {
  if (reason_to_stay_direct(geometry_, problem, cpu_) || !geometry_.has_usual_phases(problem)) {
    return {};
  }
  std::vector<Tile> tiles = legal_tiles(problem);
  return {geometry_.settings().algorithm != Algorithm::winograd || tiles.empty(), tiles};
}

TrainingLayer::Entry TrainingLayer::make_entry(const TrainingCall& call, Attempt attempt) const {
  Problem problem = with_a_sample(problem_of(call));
  const int workers = call.resources.executor.workers;
  const Menu offered = attempt == Attempt::fastest ? menu(problem) : Menu{};
  problem.finite_weights = attempt != Attempt::any_weights;
  Entry entry;
  entry.scratch_bytes = scratch_allowance(problem, offered, cpu_, workers);
  if (call.input.shape[0] == 0) return entry;
  const Plan plan = choose_plan(problem, offered, cpu_, workers);
  entry.is_winograd = plan.winograd() != nullptr;
  entry.driver = Driver::make(problem, plan, cpu_);
  entry.scratch_bytes = std::max(entry.scratch_bytes, entry.driver->workspace().bytes());
  return entry;
}

TrainingLayer::Entry TrainingLayer::make_gradient_entry(const TrainingCall& call,
                                                        Attempt attempt) const {
  const GradientProblem problem = with_a_sample(gradient_problem_of(call));
  const int workers = call.resources.executor.workers;
  Entry entry;
  entry.fallback = Attempt::direct;
  const auto make = [&](const GradientProblem& sum,
                        const Menu& offered) -> std::unique_ptr<Driver> {
    entry.scratch_bytes =
        std::max(entry.scratch_bytes, gradient_scratch_allowance(sum, offered, cpu_, workers));
    if (call.input.shape[0] == 0) return nullptr;
    const GradientPlan plan = choose_gradient_plan(sum, offered, cpu_, workers);
    if (plan.order.tile) entry.is_winograd = true;
    auto driver = make_gradient_driver(sum, plan, cpu_);
    entry.scratch_bytes = std::max(entry.scratch_bytes, driver->workspace().bytes());
    return driver;
  };
  entry.driver = make(problem, attempt == Attempt::fastest ? menu(problem) : Menu{});
  if (call.bias && !problem.bias) {
    entry.bias_driver = make(bias_problem(call.output, *call.bias), {});
  }
  return entry;
}

std::shared_ptr<const TrainingLayer::Entry> TrainingLayer::find(const TrainingCall& call, Keep keep,
                                                                Attempt attempt) const {
  const std::array tensors{call.input, call.weights, call.output, call.bias.value_or(Tensor{})};
  const PlanKey key{.tensors = std::span(tensors).first(call.bias ? 4 : 3),
                    .workers = call.resources.executor.workers,
                    .variant = static_cast<int>(call.pass) << 8 | static_cast<int>(attempt)};
  const auto make = [&](const TrainingLayer& layer) {
    return call.pass == Pass::backward_weights ? layer.make_gradient_entry(call, attempt)
                                               : layer.make_entry(call, attempt);
  };
  return entries_.find(key, keep, [&] {
    try {
      return make(*this);
    } catch (const MatricesRefused&) {
      return make({geometry_.weights(), geometry_.settings(), without_matrices(cpu_)});
    }
  });
}

int64_t TrainingLayer::scratch_bytes(const TrainingCall& call) const {
  return find(call, Keep::while_recent)->scratch_bytes;
}

void TrainingLayer::prepare(const TrainingCall& call) const {
  for (const Attempt attempt : {Attempt::fastest, Attempt::direct}) {
    const auto entry = find(call, Keep::for_good, attempt);
    if (entry->driver) entry->driver->workspace().reserve(call.resources);
    if (entry->bias_driver) entry->bias_driver->workspace().reserve(call.resources);
    if (!entry->is_winograd) break;
  }
}

bool TrainingLayer::must_be_exact(const TrainingCall& call) const {
  if (geometry_.settings().algorithm != Algorithm::automatic) return false;
  if (call.pass == Pass::backward_weights) return are_whole(call.output, call.input);
  return are_handmade(call.weights.data, geometry_.layout_of(call.weights, Pass::forward),
                      geometry_.base_problem(Pass::forward, call.weights.type));
}

void TrainingLayer::run(const TrainingCall& call) const {
  auto entry = find(call, Keep::while_recent);
  call.resources.require_scratch(entry->scratch_bytes);
  require_no_overlap(roles_of(call));
  if (!entry->driver) return write_zeros(roles_of(call));
  if (entry->is_winograd && must_be_exact(call)) {
    entry = find(call, Keep::while_recent, Attempt::direct);
  }
  while (!run_with(*entry->driver, call)) entry = find(call, Keep::while_recent, entry->fallback);
  if (entry->bias_driver && call.bias) {
    entry->bias_driver->run({.tensors = &call.output.data,
                             .bias_gradient = call.bias->data,
                             .denormals = denormals_for(call.output)},
                            call.resources);
  }
  if (call.pass == Pass::forward) zero_channel_padding(call.output);
  if (call.pass == Pass::backward_data) zero_channel_padding(call.input);
}

bool TrainingLayer::run_with(const Driver& driver, const TrainingCall& call) const {
  const bool reversed = call.pass == Pass::backward_data ||
                        (call.pass == Pass::backward_weights && geometry_.settings().transposed);
  void* const bias = call.bias ? call.bias->data : nullptr;
  const std::array tensors{reversed ? call.input.data : call.output.data, bias};
  return driver.run({.input = reversed ? call.output.data : call.input.data,
                     .tensors = tensors.data(),
                     .given_weights = call.weights.data,
                     .bias_gradient = bias,
                     .denormals = denormals_of(call)},
                    call.resources);
}

}  // namespace tilefold::impl::conv

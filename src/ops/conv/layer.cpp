#include "ops/conv/layer.hpp"

#include <algorithm>

namespace tilefold::impl::conv {
namespace {

bool may_be_padded(const Settings& settings) {
  const Settings::PerAxis none{};
  return settings.transposed || settings.same_padding || settings.padding_before != none ||
         settings.padding_after != none;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  for (int axis = 0; axis < a.shape.rank; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.data == b.data && a.shape == b.shape;
}

void validate_memory(const Call& call) {
  if (overlap(call.input, call.output)) refuse("the output overlaps the input, but it must not");
  for (size_t i = 0; i < call.operands.size(); ++i) {
    if (overlap(call.operands[i], call.output) && !same_elements(call.operands[i], call.output)) {
      refuse("the output overlaps operand ", i, ", but it must be apart from it or the same view");
    }
  }
}

}  // namespace

Layer::Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
             const Cpu& cpu)
    : cpu_(cpu),
      geometry_(weights.shape, settings),
      base_(geometry_.base_problem(Pass::forward)),
      panels_(base_, cpu.target),
      weights_(weights, geometry_, panels_, cpu.target),
      has_bias_(bias.has_value()) {
  const KernelFloatMode mode;  // The caller's rounding must not sway the choice of tiles.
  if (bias) {
    geometry_.require_bias(bias->shape, "bias");
    add_post_op({.kind = PostOpKind::add, .operand = bias}, "bias");
    store_bias(*bias);
  } else if (may_be_padded(settings)) {
    base_.post_ops.push_back(kUnsignZeros);
  }
  for (size_t i = 0; i < settings.post_ops.size(); ++i) {
    add_post_op(settings.post_ops[i], concat("the operand of post-op ", i));
  }
  menu_ = choose_menu();
}

// With no -0 in it, the bias does the work of kUnsignZeros.
void Layer::store_bias(const Tensor& bias) const {
  const KernelFloatMode mode;
  float* const values = operands_.front().storage.floats();
  copy_elements(bias, Tensor::dense(values, bias.shape));
  for (float& value : std::span(values, panels_.channels)) value += 0.F;
}

void Layer::add_post_op(const PostOpSetting& setting, const std::string& name) {
  PostOp& op = base_.post_ops.emplace_back(PostOp{setting.kind, setting.alpha, setting.beta});
  if (!takes_operand(op.kind)) return;
  Operand& operand = operands_.emplace_back(Operand{name, {}, {}});
  op.tensor = static_cast<int>(operands_.size());
  if (!setting.operand) return;
  const Shape& shape = setting.operand->shape;
  operand.storage = Buffer(shape.elements() * kFloatBytes);
  operand.constant =
      Tensor::dense(operand.storage.floats(), shape, shape.rank - geometry_.weights().rank + 1);
  copy_elements(*setting.operand, *operand.constant);
}

void Layer::set_weights(const Tensor& weights, const std::optional<Tensor>& bias,
                        const Resources& resources) {
  geometry_.require_weights(weights.shape, "the new weight tensor");
  if (bias) {
    if (!has_bias_) refuse("there is a new bias, but the layer was made without one");
    geometry_.require_bias(bias->shape, "the new bias");
  }
  weights_.replace(weights, resources);
  if (bias) store_bias(*bias);
}

std::optional<std::string> Layer::reason_to_stay_direct() const {
  if (!weights_.finite()) return "Winograd needs finite weights.";
  return conv::reason_to_stay_direct(geometry_, base_, cpu_);
}

Menu Layer::choose_menu() const {
  if (conv::reason_to_stay_direct(geometry_, base_, cpu_)) return {};
  const Settings& settings = geometry_.settings();
  const bool forced = settings.algorithm == Algorithm::winograd;
  Menu menu{!forced, choose_tiles(base_, cpu_, settings.max_packed_bytes, !forced)};
  if (forced && menu.tiles.empty()) {
    refuse("algorithm is winograd, whose transformed weights need at least ",
           transformed_weight_bytes(panels_, accurate_tiles(base_).front()),
           " bytes, but max_packed_bytes is ", settings.max_packed_bytes);
  }
  return menu;
}

Problem Layer::problem_of(const Call& call) const {
  geometry_.require_output(call.output.shape, call.input.shape, "the output");
  require_distinct_elements(call.output, "the output");
  const auto wanted =
      std::ranges::count_if(operands_, [](const Operand& o) { return !o.constant; });
  if (std::ssize(call.operands) != wanted) {
    refuse("the post-ops take ", wanted, " operands with each call, but this call has ",
           call.operands.size());
  }
  Problem problem = geometry_.with_tensors(base_, Pass::forward, call.input, call.output);
  problem.finite_weights = weights_.finite();
  const Tensor* given = call.operands.data();
  for (const Operand& operand : operands_) {
    problem.tensors.push_back(broadcast(operand.constant ? *operand.constant : *given++,
                                        call.output.shape, operand.name));
  }
  return problem;
}

std::shared_ptr<const Layer::Entry> Layer::find(const Call& call, Keep keep) const {
  const std::array tensors{call.input, call.output};
  const int workers = call.resources.executor.workers;
  return entries_.find({tensors, call.operands, workers, weights_.finite() ? 0 : 1}, keep, [&] {
    const Problem problem = problem_of(call);
    Entry entry;
    if (call.output.shape.elements() == 0) return entry;
    entry.plan = choose_plan(problem, menu(), cpu_, workers);
    entry.driver = Driver::make(problem, entry.plan, cpu_);
    entry.scratch_bytes = std::max(entry.driver->workspace().bytes(),
                                   scratch_allowance(problem, menu_, cpu_, workers));
    return entry;
  });
}

const float* Layer::transformed_weights(const Plan& plan) const {
  return plan.winograd() != nullptr ? weights_.transformed(plan.winograd()->tile) : nullptr;
}

int64_t Layer::scratch_bytes(const Call& call) const {
  return find(call, Keep::while_recent)->scratch_bytes;
}

void Layer::prepare(const Call& call) const {
  const auto entry = find(call, Keep::for_good);
  transformed_weights(entry->plan);
  if (entry->driver) entry->driver->workspace().reserve(call.resources);
}

void Layer::run(const Call& call) const {
  const auto entry = find(call, Keep::while_recent);
  call.resources.require_scratch(entry->scratch_bytes);
  if (entry->driver) run_with(*entry->driver, entry->plan, call);
}

void Layer::run_with(const Driver& driver, const Plan& plan, const Call& call) const {
  validate_memory(call);
  std::array<float*, kMaxEpilogueTensors> tensors;
  tensors[0] = call.output.data;
  const Tensor* given = call.operands.data();
  std::ranges::transform(operands_, tensors.begin() + 1, [&](const Operand& operand) {
    return operand.constant ? operand.constant->data : given++->data;
  });
  driver.run({call.input.data, tensors.data(), weights_.packed(), transformed_weights(plan)},
             call.resources);
}

}  // namespace tilefold::impl::conv

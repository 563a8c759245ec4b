#include "ops/conv/layer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/conv/pack.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr size_t kMostRecentEntries = 32;

Problem base_problem(const Tensor& weights, const std::optional<Tensor>& bias,
                     const Settings& settings) {
  validate_layer(weights, bias, settings);
  Problem problem;
  problem.groups = settings.groups;
  problem.group_inputs = weights.shape[1];
  problem.group_outputs = weights.shape[0] / settings.groups;
  return problem;
}

bool same_layout(const Tensor& a, const Tensor& b) {
  return a.shape == b.shape && a.strides == b.strides;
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

// Padding is addressed as if it were there, so a padded axis must not span too much either.
void validate_reach(const Problem& problem) {
  for (int i = 0; i < kAxes; ++i) {
    const int64_t span = problem.axes[i].span(problem.axes[i].output);
    if (capped_product(span, std::abs(problem.input.pixel[i])) == kHuge) {
      refuse("with its padding, an axis of the input has ", span, " positions at stride ",
             problem.input.pixel[i], ", but it must span fewer than 2^50 elements");
    }
  }
}

}  // namespace

Layer::Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
             const Cpu& cpu)
    : cpu_(cpu),
      settings_(settings),
      weight_shape_(weights.shape),
      base_(base_problem(weights, bias, settings)),
      panels_(base_, cpu.target),
      weights_(pack_weights(weights, panels_, cpu.target)) {
  const KernelFloatMode mode;  // The caller's rounding must not sway the choice of tiles.
  base_.finite_weights = all_finite(weights_);
  add_bias(bias);
  for (size_t i = 0; i < settings.post_ops.size(); ++i) {
    add_post_op(settings.post_ops[i], concat("the operand of post-op ", i));
  }
  settings_.post_ops.clear();  // They point into the caller's memory.
  menu_ = choose_menu();
}

// A sum that underflows to -0 stays so if a plan leaves padding out, and becomes +0 if it adds it.
// So that plans agree in every bit, a padded layer always adds a bias, and no bias is -0.
void Layer::add_bias(const std::optional<Tensor>& bias) {
  const Settings::PerAxis none{};
  if (bias) {
    add_post_op({.kind = PostOpKind::add, .operand = bias}, "bias");
    for (float& value : std::span(operands_.back().storage.floats(), panels_.channels)) {
      value += 0.F;
    }
  } else if (settings_.same_padding || settings_.padding_before != none ||
             settings_.padding_after != none) {
    add_post_op({.kind = PostOpKind::linear, .alpha = 1}, "bias");
  }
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
      Tensor::dense(operand.storage.floats(), shape, shape.rank - weight_shape_.rank + 1);
  copy_elements(*setting.operand, *operand.constant);
}

std::optional<std::string> Layer::reason_to_stay_direct() const {
  if (const auto obstacle = winograd_obstacle(weight_shape_, settings_)) {
    return concat("Winograd ", *obstacle, ".");
  }
  if (settings_.algorithm == Algorithm::direct) return "Direct was asked for.";
  if (!base_.finite_weights) return "Winograd needs finite weights.";
  const auto needs_true_zeros = [](const PostOp& op) {
    return op.kind == PostOpKind::sqrt || op.kind == PostOpKind::log;
  };
  if (std::ranges::any_of(base_.post_ops, needs_true_zeros)) {
    return "Winograd can round a sum of 0 to below 0, of which sqrt and log make NaN.";
  }
  return std::nullopt;
}

Menu Layer::choose_menu() const {
  const bool forced = settings_.algorithm == Algorithm::winograd;
  if (!forced && reason_to_stay_direct()) return {};
  Menu menu{!forced, choose_tiles(base_, cpu_, settings_.max_packed_bytes, !forced)};
  if (forced && menu.tiles.empty()) {
    refuse("algorithm is winograd, whose transformed weights need at least ",
           transformed_weight_bytes(panels_, accurate_tiles(base_).front()),
           " bytes, but max_packed_bytes is ", settings_.max_packed_bytes);
  }
  return menu;
}

Shape Layer::output_shape(const Shape& input) const {
  const std::array<Axis, kAxes> axes = resolve_axes(weight_shape_, settings_, input);
  Shape shape{input.rank, {input[0], weight_shape_[0]}};
  for (int i = 0; i < input.rank - 2; ++i) {
    shape.extents[i + 2] = axes[problem_axis(input.rank, i)].output;
  }
  validate_size(Tensor{nullptr, shape}, "the output");
  return shape;
}

Problem Layer::problem_of(const Call& call) const {
  const Shape shape = output_shape(call.input.shape);
  if (call.output.shape != shape) {
    refuse("the output has shape ", call.output.shape, ", but an input of shape ", call.input.shape,
           " gives ", shape);
  }
  if (shape.elements() > 0 && overlaps_itself(call.output)) {
    refuse("the output has shape ", shape, " and strides ", Shape{shape.rank, call.output.strides},
           ", but its elements must not overlap");
  }
  const auto wanted =
      std::ranges::count_if(operands_, [](const Operand& o) { return !o.constant; });
  if (std::ssize(call.operands) != wanted) {
    refuse("the post-ops take ", wanted, " operands with each call, but this call has ",
           call.operands.size());
  }
  Problem problem = base_;
  problem.axes = resolve_axes(weight_shape_, settings_, call.input.shape);
  problem.input = broadcast(call.input, call.input.shape, "the input");
  problem.tensors = {broadcast(call.output, shape, "the output")};
  const Tensor* given = call.operands.data();
  for (const Operand& operand : operands_) {
    problem.tensors.push_back(
        broadcast(operand.constant ? *operand.constant : *given++, shape, operand.name));
  }
  if (shape.elements() > 0) validate_reach(problem);
  return problem;
}

bool Layer::Entry::serves(const Call& call) const {
  return workers == call.executor.workers && same_layout(layouts[0], call.input) &&
         same_layout(layouts[1], call.output) &&
         std::ranges::equal(std::span(layouts).subspan(2), call.operands, same_layout);
}

std::shared_ptr<const Layer::Entry> Layer::make_entry(const Call& call) const {
  const KernelFloatMode mode;  // The caller's rounding must not reach the kernels' constants.
  const Problem problem = problem_of(call);
  auto entry = std::make_shared<Entry>();
  entry->layouts = {call.input, call.output};
  entry->layouts.insert(entry->layouts.end(), call.operands.begin(), call.operands.end());
  entry->workers = call.executor.workers;
  if (call.output.shape.elements() == 0) return entry;
  entry->plan = choose_plan(problem, menu_, cpu_, entry->workers);
  entry->driver = Driver::make(problem, entry->plan, cpu_);
  entry->scratch_bytes = std::max(entry->driver->scratch_bytes(),
                                  entry->workers * scratch_allowance(problem, menu_, cpu_));
  return entry;
}

Buffer& Layer::transformed(Tile tile) const {
  return transformed_.at(std::ranges::find(menu_.tiles, tile) - menu_.tiles.begin());
}

// Whatever exists already for the call.
Layer::Ready Layer::look_up(const Call& call, Use use) const {
  const auto serves = [&](const std::shared_ptr<const Entry>& entry) {
    return entry->serves(call);
  };
  const std::lock_guard lock(locks_.quick);
  auto place = std::ranges::find_if(prepared_, serves);
  if (place == prepared_.end()) {
    place = std::ranges::find_if(recent_, serves);
    if (place == recent_.end()) return {};
    auto& keeper = use == Use::prepare ? prepared_ : recent_;
    keeper.splice(keeper.begin(), recent_, place);
  }
  const WinogradPlan* winograd = (*place)->plan.winograd();
  return {*place, winograd != nullptr ? transformed(winograd->tile).floats() : nullptr};
}

Layer::Ready Layer::find(const Call& call, Use use) const {
  Ready ready = look_up(call, use);
  if (ready.entry && !ready.lacks_weights()) return ready;

  // Calls that are ready go on meanwhile.
  const std::lock_guard making(locks_.slow);
  if (!look_up(call, use).entry) {
    const std::shared_ptr<const Entry> entry = make_entry(call);
    const std::lock_guard lock(locks_.quick);
    recent_.push_front(entry);
    if (recent_.size() > kMostRecentEntries) recent_.pop_back();  // A running call keeps it alive.
  }
  ready = look_up(call, use);
  if (ready.lacks_weights() && use != Use::measure) {
    const Tile tile = ready.entry->plan.winograd()->tile;
    Buffer form = transform_weights(weights(), panels_, tile, cpu_.target);
    ready.transformed_weights = form.floats();
    const std::lock_guard lock(locks_.quick);
    transformed(tile) = std::move(form);
  }
  return ready;
}

int64_t Layer::scratch_bytes(const Call& call) const {
  return find(call, Use::measure).entry->scratch_bytes;
}

void Layer::prepare(const Call& call) const {
  const Ready ready = find(call, Use::prepare);
  if (ready.entry->driver && !call.scratch) {
    const ScratchLease reserved(ready.entry->driver->scratch_bytes());
  }
}

void Layer::run(const Call& call) const {
  const Ready ready = find(call, Use::run);
  if (call.scratch && std::ssize(*call.scratch) < ready.entry->scratch_bytes) {
    refuse("scratch has ", call.scratch->size(), " bytes, but this call needs ",
           ready.entry->scratch_bytes);
  }
  if (ready.entry->driver) run_with(*ready.entry->driver, ready.transformed_weights, call);
}

void Layer::run_with(const Driver& driver, const float* transformed_weights,
                     const Call& call) const {
  validate_memory(call);
  std::array<float*, kMaxEpilogueTensors> tensors;
  tensors[0] = call.output.data;
  const Tensor* given = call.operands.data();
  std::ranges::transform(operands_, tensors.begin() + 1, [&](const Operand& operand) {
    return operand.constant ? operand.constant->data : given++->data;
  });
  const Pointers pointers{call.input.data, tensors.data(), weights(), transformed_weights};
  if (call.scratch) {
    driver.run(pointers, call.executor, call.scratch->data());
  } else {
    driver.run(pointers, call.executor, ScratchLease(driver.scratch_bytes()).bytes());
  }
}

}  // namespace tilefold::impl::conv

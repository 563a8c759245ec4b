#include "ops/conv/layer.hpp"

#include <algorithm>

#include "base/matrix_permission.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/quantizer.hpp"
#include "ops/conv/signatures.hpp"
#include "ops/conv/sparse/scheme.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

bool may_be_padded(const Settings& settings) {
  const Settings::PerAxis none{};
  return settings.transposed || settings.same_padding || settings.padding_before != none ||
         settings.padding_after != none;
}

}  // namespace

Layer::Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
             const Cpu& cpu)
    : Layer(std::make_shared<LayerWeights>(weights, settings, cpu), bias, settings, true) {}

Layer::Layer(std::shared_ptr<LayerWeights> weights, const std::optional<Tensor>& bias,
             const Settings& settings)
    : Layer(std::move(weights), bias, settings, false) {}

Layer::Layer(std::shared_ptr<LayerWeights> weights, const std::optional<Tensor>& bias,
             const Settings& settings, bool may_store_tiles)
    : Operation(weights->cpu()),
      arguments_{bias, settings},
      geometry_(weights->shape(), settings),
      base_(geometry_.base_problem(Pass::forward, weights->type())),
      prologue_(checked_prologue(settings.prologue, weights->type())),
      weights_(std::move(weights)) {
  const KernelFloatMode mode;  // The caller's rounding must not sway the choice of tiles.
  if (bias) {
    geometry_.require_bias(bias->shape, "bias");
    bias_ = post_ops_.add({.kind = PostOpKind::add, .operand = bias}, "bias", 0);
    store_bias(*bias);
  } else if ((may_be_padded(settings) && !base_.is_int8()) || may_skip_zeros(base_)) {
    post_ops_.add({kUnsignZeros.kind, kUnsignZeros.alpha}, "", 0);
  }
  for (size_t i = 0; i < settings.post_ops.size(); ++i) {
    post_ops_.add(settings.post_ops[i], concat("post-op ", i), weights_->shape().rank);
  }
  base_.largest_sum = weights_->packed().largest_sum();
  base_.splits_pairs = weights_->packed().splits_pairs();
  base_.follows_relu = settings.follows_relu;
  base_.stores_tiles = may_store_tiles || base_.is_int8();
  if (base_.stores_tiles) menu_ = choose_menu();
  share_plans(weights_->shape(), weights_->type(), bias.has_value(), settings, menu_,
              base_.stores_tiles);
}

// Copies the bias and turns each -0 in it into +0, so that adding it does the work of kUnsignZeros.
void Layer::store_bias(const Tensor& bias) const {
  const KernelFloatMode mode;
  copy_elements(bias, Tensor::dense(bias_.data(), bias.shape));
  for (float& value : bias_) value += 0.F;
}

void Layer::set_weights(const Tensor& weights, const std::optional<Tensor>& bias,
                        const Resources& resources) {
  geometry_.require_weights(weights.shape, "the new weight tensor");
  require_unblocked(weights, "the new weight tensor");
  if (weights.type != base_.weight_type) {
    refuse("the new weights are ", weights.type, ", but the layer's are ", base_.weight_type);
  }
  if (bias) {
    if (bias_.empty()) refuse("there is a new bias, but the layer was made without one");
    geometry_.require_bias(bias->shape, "the new bias");
  }
  const auto finish = [&] {
    base_.largest_sum = weights_->packed().largest_sum();
    base_.splits_pairs = weights_->packed().splits_pairs();
    if (bias) store_bias(*bias);
  };
  weights_->replace(weights, resources, std::cref(finish));  // A copy would be allocated.
}

std::string Layer::reason_to_stay_direct() const {
  if (!weights_->packed().finite()) return "Winograd needs finite weights.";
  if (weights_->look_handmade() && !menu_.tiles.empty())
    return "The weights look made by hand, so exact results are expected.";
  if (auto reason = lasting_reason_to_stay_direct()) return *reason;
  const bool has_some =
      menu_.tiles.empty() ? !legal_tiles(base_).empty() : usable_tiles(base_).any();
  if (!has_some)
    return "With such long sums, Winograd would lose accuracy or need too much scratch.";
  return menu_.tiles.empty() ? "No transformed weights fit in max_packed_bytes."
                             : "The image is too small for the layer's tiles.";
}

bool Layer::may_use_winograd(const Problem& problem) const {
  return weights_->packed().finite() && !weights_->look_handmade() &&
         geometry_.has_usual_phases(problem);
}

std::bitset<kMostTiles> Layer::usable_tiles(const Problem& problem) const {
  std::bitset<kMostTiles> usable;
  for (size_t i = 0; i < menu_.tiles.size(); ++i) {
    usable[i] = may_use_winograd(problem) && is_accurate(problem, menu_.tiles[i]);
  }
  return usable;
}

Menu Layer::menu(const Problem& problem) const {
  if (!problem.stores_tiles)
    return may_use_winograd(problem) ? full_menu(geometry_, problem, cpu_) : Menu{};
  const std::bitset usable = usable_tiles(problem);
  Menu menu{.direct = menu_.direct || usable.none(), .tiles = {}};
  for (size_t i = 0; i < usable.size(); ++i) {
    if (usable[i]) menu.tiles.push_back(menu_.tiles[i]);
  }
  return menu;
}

std::optional<std::string> Layer::lasting_reason_to_stay_direct() const {
  Problem problem = base_;
  problem.post_ops = post_ops_.post_ops();
  return conv::reason_to_stay_direct(geometry_, problem, cpu_);
}

Menu Layer::choose_menu() const {
  if (lasting_reason_to_stay_direct() || legal_tiles(base_).empty()) return {};
  const Settings& settings = geometry_.settings();
  const bool forced = settings.algorithm == Algorithm::winograd;
  Menu menu{!forced, choose_tiles(base_, cpu_, settings.max_packed_bytes, !forced)};
  if (forced && menu.tiles.empty()) {
    int64_t least = std::numeric_limits<int64_t>::max();
    for (const Tile& tile : legal_tiles(base_)) {
      least = std::min(least, transformed_weight_bytes({base_, cpu_}, {base_, tile}));
    }
    refuse("algorithm is winograd, whose transformed weights need at least ", least,
           " bytes, but max_packed_bytes is ", settings.max_packed_bytes);
  }
  return menu;
}

Problem Layer::problem_of(const Call& call) const {
  geometry_.require_output(call.output.shape, call.input.shape, "the output");
  require_distinct_elements(call.output, "the output");
  Geometry::require_types(call.input.type, base_.weight_type, call.output.type);
  return with_operands(geometry_.with_tensors(base_, Pass::forward, call.input, call.output), call);
}

Problem Layer::with_operands(Problem problem, const Call& call) const {
  problem.finite_weights = weights_->packed().finite();
  problem.has_bias = !bias_.empty();
  problem.prologue = prologue_of(prologue_, call);
  post_ops_.append_to(problem, call.output, call.operands);
  if (problem.is_int8()) Quantizer::add_steps(problem, call.quantization);
  return problem;
}

std::unique_ptr<Plan> Layer::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  const int workers = call.resources.executor.workers;
  const Problem problem = with_a_sample(problem_of(call));
  // The allowance covers the whole menu, since new weights may bring its tiles into use.
  const int64_t allowance = scratch_allowance(
      problem, geometry_.has_usual_phases(problem) ? menu_ : Menu{}, cpu, workers);
  if (call.output.shape.elements() == 0) return make_idle_plan(allowance);
  auto plan = conv::make_plan(problem, choose_scheme(problem, menu(problem), cpu, workers), cpu);
  if (call.moments) plan->measure_output(call, cpu.target);
  return with_scratch_demand(std::move(plan), allowance);
}

std::unique_ptr<ConvPlan> Layer::plan_part(const Call& call, const std::array<Axis, kAxes>& axes,
                                           const std::optional<Tile>& tile) const {
  Problem problem = base_;
  problem.axes = axes;
  problem.input = broadcast(call.input, call.input.shape, "the input");
  problem.tensors = {broadcast(call.output, call.output.shape, "the output")};
  problem = with_operands(std::move(problem), call);
  const Menu menu = tile ? Menu{false, {*tile}} : Menu{};
  const auto make = [&](const Cpu& cpu) {
    return conv::make_plan(problem, choose_scheme(problem, menu, cpu, 1), cpu);
  };
  try {
    return make(cpu_);
  } catch (const MatricesRefused&) {
    return make(without_matrices(cpu_));
  }
}

// Plans depend on the kind of the present weights, and for int8 on which scales a call has.
int Layer::variant_of(const Call& call) const {
  if (!base_.is_int8()) {
    call.quantization.require_none();
    return int{weights_->look_handmade()} << 1 | int{!weights_->packed().finite()};
  }
  Quantizer::require_counts(base_, call.quantization);
  return (Quantizer::variant(call.quantization) << 1 | int{base_.splits_pairs}) << kMostTiles |
         static_cast<int>(usable_tiles(base_).to_ulong());
}

const Word* Layer::transformed_weights(const ConvPlan& plan) const {
  const std::optional<Tile>& tile = plan.tile();
  return tile && base_.stores_tiles ? weights_->packed().transformed(*tile) : nullptr;
}

void Layer::make_ready(const Plan& plan, const Call& /*call*/) const {
  transformed_weights(static_cast<const ConvPlan&>(plan));
}

void Layer::execute(const Plan& plan, const Call& call) const {
  run_with(static_cast<const ConvPlan&>(plan), call);
}

// A prologue's kernel needs the caller to have set a KernelFloatMode.
PixelSize Layer::size_of_input(const ConvPlan& plan, const Call& call, const Point& pixel) const {
  const std::optional<InputProbe>& probe = plan.probe();
  if (!probe) return size_of_pixel(call.input, pixel, weights_->size());
  InputProbe::Room room;
  const auto read = [&](Range left) {
    return (*probe)({call.input.data, call.prologue_operands}, pixel, left, room);
  };
  return size_of_pixel(call.input.shape[1], std::cref(read), weights_->size());
}

Denormals Layer::denormals_of(const ConvPlan& plan, const Call& call) const {
  if (!plan.probe()) return denormals_for(call.input, weights_->size());
  const KernelFloatMode mode;
  const Point extents = pixels_of(call.input.shape);
  return judge_sample(
      extents, [&](int64_t i) { return size_of_input(plan, call, scattered_point(i, extents)); });
}

void Layer::run_with(const ConvPlan& plan, const Call& call) const {
  for (const Tensor& operand : call.prologue_operands) {
    if (overlap(operand, call.output)) refuse("the output overlaps an operand of the prologue");
  }
  call.quantization.input.require_values(call.input.type, "the input");
  call.quantization.weights.require_values(Type::s8, "the weight tensor");
  call.quantization.output.require_values(call.output.type, "the output");
  run_part(plan, call, denormals_of(plan, call));
}

void Layer::run_part(const ConvPlan& plan, const Call& call, Denormals denormals) const {
  run_plan(
      plan, call,
      {.weights = weights_->packed().words_for(prologue_.empty() ? call.input.type : Type::f32),
       .transformed_weights = transformed_weights(plan),
       .float_weights = weights_->packed().floats(),
       .tap_sums = weights_->packed().tap_sums(),
       .input_weights = weights_->input_weights(),
       .denormals = denormals});
}

void Layer::add_rivals(const Call& call, Explanation& explanation) const {
  const Problem problem = problem_of(call);
  const Menu offered = menu(problem);
  const std::vector<Tile>& tiles = offered.tiles;
  const auto schemes = candidate_schemes(problem, offered, cpu_, call.resources.executor.workers);
  compare(explanation, describe_all(schemes, problem, cpu_), offered,
          tiles.empty() ? std::optional(reason_to_stay_direct()) : std::nullopt);
  if (tiles.empty()) return;
  explanation.reason += " The layer may keep weights for " + name_of(tiles.front(), problem);
  for (size_t i = 1; i < tiles.size(); ++i) {
    explanation.reason += (i + 1 < tiles.size() ? ", " : " and ") + name_of(tiles[i], problem);
  }
  explanation.reason += ".";
}

}  // namespace tilefold::impl::conv

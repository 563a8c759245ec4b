#include "ops/conv/layer.hpp"

#include <algorithm>

#include "base/matrix_permission.hpp"
#include "ops/conv/weights/handmade.hpp"
#include "ops/conv/quantizer.hpp"
#include "ops/conv/signatures.hpp"
#include "ops/conv/tiny_data.hpp"

namespace tilefold::impl::conv {
namespace {

bool may_be_padded(const Settings& settings) {
  const Settings::PerAxis none{};
  return settings.transposed || settings.same_padding || settings.padding_before != none ||
         settings.padding_after != none;
}

Type checked_type(const Tensor& weights) {
  require_unblocked(weights, "the weight tensor");
  if (is_integer(weights.type) && weights.type != Type::s8) {
    refuse("the weights are ", weights.type, ", but they must be f32, bf16, f16 or s8");
  }
  return weights.type;
}

// int8 weights are kept only as their kernels read them, so that must be settled before they are.
Cpu cpu_for_weights(const Problem& base, const Cpu& cpu) {
  const bool needs_matrices = base.is_int8() && Panels(base, cpu.target).uses_matrices;
  return needs_matrices && !may_use_matrices(cpu.target) ? without_matrices(cpu) : cpu;
}

}  // namespace

Layer::Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
             const Cpu& cpu)
    : geometry_(weights.shape, settings),
      base_(geometry_.base_problem(Pass::forward, checked_type(weights))),
      cpu_(cpu_for_weights(base_, cpu)),
      panels_(base_, cpu_.target),
      weights_(weights, geometry_, base_, cpu_.target) {
  const KernelFloatMode mode;  // The caller's rounding must not sway the choice of tiles.
  if (bias) {
    geometry_.require_bias(bias->shape, "bias");
    bias_ = post_ops_.add({.kind = PostOpKind::add, .operand = bias}, "bias", 0);
    store_bias(*bias);
  } else if (may_be_padded(settings) && !base_.is_int8()) {
    post_ops_.add({kUnsignZeros.kind, kUnsignZeros.alpha}, "", 0);
  }
  for (size_t i = 0; i < settings.post_ops.size(); ++i) {
    post_ops_.add(settings.post_ops[i], concat("post-op ", i), weights.shape.rank);
  }
  base_.largest_sum = weights_.largest_sum();
  menu_ = choose_menu();
  is_handmade_ = must_be_exact(weights);
  entries_.share_among_equal(weights.shape, weights.type, bias.has_value(), settings, menu_, cpu_);
}

// With no -0 in it, the bias does the work of kUnsignZeros.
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
  const bool is_handmade = must_be_exact(weights);
  const auto finish = [&] {
    is_handmade_ = is_handmade;
    base_.largest_sum = weights_.largest_sum();
    if (bias) store_bias(*bias);
  };
  weights_.replace(weights, resources, std::cref(finish));  // A copy would be allocated.
}

// int8 is exact by any algorithm.
bool Layer::must_be_exact(const Tensor& weights) const {
  return menu_.direct && has_tiles() && !base_.is_int8() &&
         are_handmade(weights.data, geometry_.layout_of(weights, Pass::forward), base_);
}

std::optional<std::string> Layer::reason_to_stay_direct() const {
  if (!weights_.finite()) return "Winograd needs finite weights.";
  if (is_handmade_) return "The weights look made by hand, so exact results are expected.";
  if (auto reason = lasting_reason_to_stay_direct()) return reason;
  const bool has_some =
      menu_.tiles.empty() ? !legal_tiles(base_).empty() : usable_tiles(base_).any();
  if (has_some) return std::nullopt;
  return "With such long sums, Winograd would lose accuracy or need too much scratch.";
}

std::bitset<kMostTiles> Layer::usable_tiles(const Problem& problem) const {
  std::bitset<kMostTiles> usable;
  for (size_t i = 0; i < menu_.tiles.size(); ++i) {
    usable[i] = weights_.finite() && !is_handmade_ && geometry_.has_usual_phases(problem) &&
                is_accurate(problem, menu_.tiles[i]);
  }
  return usable;
}

Menu Layer::menu(const Problem& problem) const {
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
      least = std::min(least, transformed_weight_bytes(panels_, {base_, tile}));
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
  Problem problem = geometry_.with_tensors(base_, Pass::forward, call.input, call.output);
  problem.finite_weights = weights_.finite();
  problem.has_bias = !bias_.empty();
  post_ops_.append_to(problem, call.output, call.operands);
  if (problem.is_int8()) Quantizer::add_steps(problem, call.quantization);
  return problem;
}

Layer::Entry Layer::make_entry(const Call& call, const Cpu& cpu) const {
  const int workers = call.resources.executor.workers;
  const Problem problem = with_a_sample(problem_of(call));
  Entry entry;
  entry.scratch_bytes = scratch_allowance(
      problem, geometry_.has_usual_phases(problem) ? menu_ : Menu{}, cpu, workers);
  if (call.output.shape.elements() == 0) return entry;
  entry.plan = choose_plan(problem, menu(problem), cpu, workers);
  entry.driver = Driver::make(problem, entry.plan, cpu);
  entry.scratch_bytes = std::max(entry.scratch_bytes, entry.driver->workspace().bytes());
  return entry;
}

std::shared_ptr<const Layer::Entry> Layer::find(const Call& call, Keep keep) const {
  if (base_.is_int8()) {
    Quantizer::require_counts(base_, call.quantization);
  } else {
    call.quantization.require_none();
  }
  const int variant = base_.is_int8() ? Quantizer::variant(call.quantization) << kMostTiles |
                                            static_cast<int>(usable_tiles(base_).to_ulong())
                                      : int{is_handmade_} << 1 | int{!weights_.finite()};
  const std::array tensors{call.input, call.output};
  const int workers = call.resources.executor.workers;
  return entries_.find({tensors, call.operands, workers, variant}, keep, [&] {
    try {
      return make_entry(call, cpu_);
    } catch (const MatricesRefused&) {
      return make_entry(call, without_matrices(cpu_));
    }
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
  if (overlap(call.input, call.output)) refuse("the output overlaps the input, but it must not");
  call.quantization.input.require_values(call.input.type, "the input");
  call.quantization.weights.require_values(Type::s8, "the weight tensor");
  call.quantization.output.require_values(call.output.type, "the output");
  TensorPointers tensors;
  post_ops_.locate(call.output, call.operands, tensors);
  driver.run({.input = call.input.data,
              .tensors = tensors.data(),
              .weights = weights_.packed(call.input.type),
              .transformed_weights = transformed_weights(plan),
              .quantization = &call.quantization,
              .tap_sums = weights_.tap_sums(),
              .denormals = denormals_for(call.input)},
             call.resources);
  zero_channel_padding(call.output);
}

}  // namespace tilefold::impl::conv

#include "network/pipeline/stage.hpp"

#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::network {
namespace {

// A part cannot be interrupted. Layers with longer sums do not wait for memory anyway.
constexpr int64_t kMostDepth = 2048;
constexpr int64_t kMostStride = 16;
constexpr int64_t kMostReach = 1024;
constexpr size_t kMostOperands = 8;

// Whether every window meets the input, and the first starts no later than that does.
bool is_plain(const Axis& axis) {
  return axis.stride * axis.phases <= kMostStride && axis.taps * axis.dilation <= kMostReach &&
         axis.source(0, 0) <= 0 && axis.source(0, axis.taps - 1) >= 0 &&
         axis.source(axis.output - 1, 0) < axis.input;
}

}  // namespace

// Winograd's rounding also depends on inputs that only meet the zeros that fill up its last term.
Range Stage::inputs_of(int axis, Range outputs) const {
  const Axis& along = axes[axis];
  const int64_t term = tile ? tile->taps[axis] * along.stride * along.phases : 1;
  const int64_t end = outputs.end / along.phases;
  return {
      along.source(outputs.begin / along.phases, 0),
      std::max(along.source(end - 1, round_up(along.taps, term) - 1) + 1, along.source(end, 0))};
}

std::optional<Stage> stage_of(const Action& action) {
  const auto* const layer = dynamic_cast<const conv::Layer*>(action.operation.get());
  if (layer == nullptr || action.moments ||
      action.operands.size() + action.prologue_operands.size() > kMostOperands) {
    return std::nullopt;
  }
  conv::Problem problem;
  action.with_call(without_data, {}, [&](const Call& call) { problem = layer->problem_of(call); });
  if (!problem.finite_weights || problem.depth() > kMostDepth ||
      !std::ranges::all_of(problem.axes, is_plain)) {
    return std::nullopt;
  }
  const Cpu& cpu = layer->cpu();
  const conv::Scheme scheme = conv::choose_scheme(problem, layer->menu(problem), cpu, 1);
  const conv::Panels panels(problem, cpu);
  Stage stage{
      .action = action, .axes = problem.axes, .cycles = scheme.cycles, .panels = panels.count()};
  int64_t bytes = problem.depth() * problem.output_channels() * size_of(problem.weight_type);
  if (const conv::WinogradScheme* winograd = scheme.winograd()) {
    stage.tile = winograd->tile;
    bytes = conv::transformed_weight_bytes(panels, {problem, winograd->tile});
  }
  stage.weight_bytes = static_cast<double>(bytes);
  return stage;
}

int rolling_axis(std::span<const Stage> stages) {
  int axis = kDepth;
  const auto is_single = [&](const Stage& stage) {
    return stage.axes[axis].input == 1 && stage.axes[axis].elements() == 1;
  };
  while (axis < kWidth && std::ranges::all_of(stages, is_single)) ++axis;
  return axis;
}

}  // namespace tilefold::impl::network

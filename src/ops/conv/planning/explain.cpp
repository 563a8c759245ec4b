#include "ops/conv/planning/explain.hpp"

#include <algorithm>
#include <cmath>

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/gradient/paired_sums.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {
namespace {

// F(outputs, taps) for each axis, or for all. In the weight gradient, the two change places.
std::string name_of(const Tile& tile, const Problem& problem, bool of_gradient = false) {
  std::vector<std::string> axes;
  for (int i = 0; i < kAxes; ++i) {
    if (axes.empty() && problem.axes[i].taps == 1 && i < kWidth) continue;
    axes.push_back(of_gradient ? concat("F(", tile.taps[i], ",", tile.outputs[i], ")")
                               : concat("F(", tile.outputs[i], ",", tile.taps[i], ")"));
  }
  if (std::ranges::count(axes, axes[0]) == std::ssize(axes)) return axes[0];
  return std::accumulate(axes.begin() + 1, axes.end(), axes[0],
                         [](const auto& left, const auto& right) { return left + "x" + right; });
}

std::string name_of(const Panels& panels) {
  constexpr std::array kReductions{"gemm", "window", "dot"};
  constexpr std::array kProducts{"", " bf16", " s16", " u8s8"};
  return concat("direct ", panels.uses_matrices ? "amx" : kReductions[size_t(panels.reduction)],
                kProducts[size_t(panels.product)]);
}

const char* name_of(Schedule schedule) {
  constexpr std::array kNames{" fused", " staged", " spread"};
  return kNames[size_t(schedule)];
}

std::string counted(int64_t count, const char* noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

std::string blocks_of(const Point& block) {
  std::string text;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (!text.empty()) text += "x";
    if (!text.empty() || block[axis] > 1 || axis == kWidth) text += to_text(block[axis]);
  }
  return concat("blocks of ", text, " pixels");
}

std::string tiles_of(const Problem& problem, const Tile& tile, int64_t block) {
  const Terms terms(problem, tile);
  return concat(Tiling(problem, tile).count(), " tiles in blocks of ", block,
                terms.phases() > 1 ? concat(" in each of ", terms.phases(), " phases") : "",
                terms.count() > 1 ? concat(", ", terms.count(), " terms") : "");
}

std::string details_of(const DirectPlan& plan, const Problem& problem, const Panels& panels) {
  const int64_t phases = volume(problem.along_axes(&Axis::phases));
  const InputLayout input(problem, panels, plan, panels[0].inputs.size());
  return concat(blocks_of(plan.block), phases > 1 ? concat(" in each of ", phases, " phases") : "",
                plan.rows > 1 ? concat(", ", plan.rows, " rows a tile") : "",
                input.in_place ? ", input read in place" : ", input staged",
                problem.given_weights
                    ? ", weights packed " + counted(plan.panels, "panel") + " at a time"
                    : "");
}

std::string sharing_of(const Panels& panels, int workers) {
  return concat(", panels of ", panels.size, " channels, ", counted(workers, "worker"));
}

// `plans` are all that it competed with. `why_direct` is given if Winograd was not among them.
template <class AnyPlan>
inspect::Explanation compare(const AnyPlan& plan, std::vector<AnyPlan> plans,
                             const Problem& problem, const Menu& menu,
                             const std::optional<std::string>& why_direct, const Cpu& cpu) {
  inspect::Explanation explanation;
  explanation.plan = describe(plan, problem, cpu);
  explanation.winograd = explanation.plan.name.starts_with("winograd");
  std::ranges::stable_sort(plans, {}, &AnyPlan::cycles);
  for (const AnyPlan& other : plans) {
    const inspect::Candidate rival = describe(other, problem, cpu);
    if (rival.name != explanation.plan.name &&
        std::ranges::count(explanation.rivals, rival.name, &inspect::Candidate::name) == 0) {
      explanation.rivals.push_back(rival);
    }
  }
  if (why_direct || explanation.rivals.empty()) {
    explanation.reason =
        (why_direct ? *why_direct + " " : "") + "Its blocks have the lowest estimated cost.";
    return explanation;
  }
  const inspect::Candidate& rival = explanation.rivals.front();
  const auto percent = std::lround(100 * (rival.cycles / plan.cycles - 1));
  explanation.reason = menu.direct ? "" : "Winograd was asked for. ";
  explanation.reason +=
      percent >= 0 ? concat("It has the lowest estimated cost: ", rival.name, " takes ", percent,
                            "% longer.")
                   : "It is the cheapest on one thread with channels-last tensors, which alone "
                     "choose the arithmetic, so that results depend on neither.";
  return explanation;
}

// Tiles that overhang the image count in full, but idle lanes do not.
double multiplications_of(const Problem& problem, const Tile& tile, const Cpu& cpu) {
  const Terms terms(problem, tile);
  const double reached = has_narrow_terms(Panels(problem, cpu.target)) ? 1 : terms.share_reached();
  return double(Tiling(problem, tile).count()) * double(tile.positions()) *
         double(terms.phases() * terms.count()) * reached * double(problem.group_inputs) *
         double(problem.output_channels());
}

inspect::Explanation of_empty_batch() {
  inspect::Explanation explanation;
  explanation.plan.name = "nothing";
  explanation.reason = "The batch is empty.";
  return explanation;
}

}  // namespace

inspect::Candidate describe(const Plan& plan, const Problem& problem, const Cpu& cpu) {
  const Panels panels(problem, cpu.target);
  if (const WinogradPlan* winograd = plan.winograd()) {
    return {concat("winograd ", name_of(winograd->tile, problem), name_of(winograd->schedule)),
            concat(tiles_of(problem, winograd->tile, winograd->block),
                   winograd->streams_weights()
                       ? concat(", weights transformed ", winograd->depth, " inputs at a time")
                       : "",
                   sharing_of(panels, plan.workers)),
            plan.cycles};
  }
  if (skips_zero_inputs(problem, cpu)) {
    return {name_of(panels),
            "one pixel, whose inputs of 0 are skipped" + sharing_of(panels, plan.workers),
            plan.cycles};
  }
  return {name_of(panels),
          details_of(std::get<DirectPlan>(plan.method), with_long_rows(problem), panels) +
              sharing_of(panels, plan.workers),
          plan.cycles};
}

inspect::Candidate describe(const GradientPlan& plan, const Problem& problem, const Cpu& cpu) {
  const Panels panels(problem, cpu.target);
  const GradientOrder& order = plan.order;
  const std::string tasks =
      concat(", ", counted(order.slices, "slice"), ", tasks of ", counted(plan.inputs, "input"),
             " and ", counted(plan.panels, "panel"), sharing_of(panels, plan.workers));
  if (!order.tile) {
    return {name_of(order.in_pairs ? paired_panels(panels, PairSteps(order.block), cpu.target)
                                   : panels),
            blocks_of(order.block) + tasks, plan.cycles};
  }
  return {concat("winograd ", name_of(*order.tile, problem, true), name_of(order.schedule)),
          tiles_of(problem, *order.tile, order.tiles) + tasks, plan.cycles};
}

inspect::Explanation explain(const Layer& layer, const Call& call) {
  const Problem problem = layer.problem_of(call);
  if (call.input.shape[0] == 0) return of_empty_batch();
  const Cpu& cpu = layer.cpu();
  const Menu menu = layer.menu(problem);
  const int workers = call.resources.executor.workers;
  std::optional<std::string> why_direct;
  if (menu.tiles.empty()) {
    why_direct = layer.reason_to_stay_direct().value_or(
        layer.has_tiles() ? "The image is too small for the layer's tiles."
                          : "No transformed weights fit in max_packed_bytes.");
  }
  const Plan plan = choose_plan(problem, menu, cpu, workers);
  inspect::Explanation explanation =
      compare(plan, candidate_plans(problem, menu, cpu, workers), problem, menu, why_direct, cpu);
  explanation.scratch_bytes = layer.scratch_bytes(call);
  if (const WinogradPlan* winograd = plan.winograd()) {
    explanation.packed_bytes =
        transformed_weight_bytes(Panels(problem, cpu.target), {problem, winograd->tile});
    explanation.multiplications = multiplications_of(problem, winograd->tile, cpu);
  }
  if (!menu.tiles.empty()) {
    explanation.reason +=
        concat(" The layer may keep weights for ", name_of(menu.tiles.front(), problem),
               menu.tiles.size() > 1 ? " and " + name_of(menu.tiles.back(), problem) : "", ".");
  }
  return explanation;
}

inspect::Explanation explain(const TrainingLayer& layer, const TrainingCall& call) {
  const GradientProblem problem = layer.gradient_problem_of(call);
  if (call.input.shape[0] == 0) return of_empty_batch();
  const Cpu& cpu = layer.cpu();
  const Menu menu = layer.menu(problem);
  const int workers = call.resources.executor.workers;
  const auto why_direct = reason_to_stay_direct(layer.geometry(), problem, cpu);
  inspect::Explanation explanation =
      call.pass == Pass::backward_weights
          ? compare(choose_gradient_plan(problem, menu, cpu, workers),
                    candidate_gradient_plans(problem, menu, cpu, workers), problem, menu,
                    why_direct, cpu)
          : compare(choose_plan(problem, menu, cpu, workers),
                    candidate_plans(problem, menu, cpu, workers), problem, menu, why_direct, cpu);
  explanation.scratch_bytes = layer.scratch_bytes(call);
  return explanation;
}

}  // namespace tilefold::impl::conv

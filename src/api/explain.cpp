#include "api/explain.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

std::string name_of(Tile tile) {
  return tile.height == tile.width ? concat("F(", tile.width, ",3)")
                                   : concat("F(", tile.height, ",3)xF(", tile.width, ",3)");
}

std::string details_of(const DirectPlan& plan, const Problem& problem, const Panels& panels) {
  std::string block;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (!block.empty()) block += "x";
    if (!block.empty() || plan.block[axis] > 1 || axis == kWidth) {
      block += to_text(plan.block[axis]);
    }
  }
  return concat(
      "blocks of ", block, " pixels", plan.rows > 1 ? concat(", ", plan.rows, " rows a tile") : "",
      InputLayout(problem, panels, plan).in_place ? ", input read in place" : ", input staged");
}

std::string why_it_won(const inspect::Explanation& explanation, const Layer& layer) {
  const Menu& menu = layer.menu();
  if (menu.tiles.empty()) {
    return layer.reason_to_stay_direct().value_or(
               "No transformed weights fit in max_packed_bytes.") +
           " Its blocks have the lowest estimated cost.";
  }
  std::string reason = menu.direct ? "" : "Winograd was asked for. ";
  const inspect::Candidate& rival = explanation.rivals.front();
  const auto percent = std::lround(100 * (rival.cycles / explanation.plan.cycles - 1));
  reason += percent >= 0
                ? concat("It has the lowest estimated cost: ", rival.name, " takes ", percent,
                         "% longer.")
                : "It is the cheapest on one thread with channels-last tensors, which alone "
                  "choose the arithmetic, so that results depend on neither.";
  reason += concat(" The layer may keep weights for ", name_of(menu.tiles.front()),
                   menu.tiles.size() > 1 ? " and " + name_of(menu.tiles.back()) : "", ".");
  return reason;
}

}  // namespace

inspect::Candidate describe(const Plan& plan, const Problem& problem, const Cpu& cpu) {
  const Panels panels(problem, cpu.target);
  const std::string common = concat(", panels of ", panels.size, " channels, ", plan.workers,
                                    plan.workers == 1 ? " worker" : " workers");
  if (const WinogradPlan* winograd = plan.winograd()) {
    return {concat("winograd ", name_of(winograd->tile),
                   winograd->schedule == Schedule::fused ? " fused" : " staged"),
            concat(Tiling(problem, winograd->tile).count(), " tiles in blocks of ", winograd->block,
                   common),
            plan.cycles};
  }
  return {panels.reduction == Reduction::gemm ? "direct gemm" : "direct window",
          details_of(std::get<DirectPlan>(plan.method), with_long_rows(problem), panels) + common,
          plan.cycles};
}

inspect::Explanation explain(const Layer& layer, const Call& call) {
  const Problem problem = layer.problem_of(call);
  inspect::Explanation explanation;
  if (call.output.shape.elements() == 0) {
    explanation.plan.name = "nothing";
    explanation.reason = "The batch is empty.";
    return explanation;
  }
  const Plan plan = choose_plan(problem, layer.menu(), layer.cpu(), call.executor.workers);
  explanation.plan = describe(plan, problem, layer.cpu());
  explanation.scratch_bytes = layer.scratch_bytes(call);
  if (const WinogradPlan* winograd = plan.winograd()) {
    explanation.winograd = true;
    explanation.packed_bytes = transformed_weight_bytes(layer.panels(), winograd->tile);
  }
  std::vector<Plan> plans =
      candidate_plans(problem, layer.menu(), layer.cpu(), call.executor.workers);
  std::ranges::stable_sort(plans, {}, &Plan::cycles);
  for (const Plan& other : plans) {
    const inspect::Candidate rival = describe(other, problem, layer.cpu());
    if (rival.name != explanation.plan.name &&
        std::ranges::count(explanation.rivals, rival.name, &inspect::Candidate::name) == 0) {
      explanation.rivals.push_back(rival);
    }
  }
  explanation.reason = why_it_won(explanation, layer);
  return explanation;
}

}  // namespace tilefold::impl::conv

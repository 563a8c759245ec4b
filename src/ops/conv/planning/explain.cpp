#include "ops/conv/planning/explain.hpp"

#include <algorithm>
#include <cmath>

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/gradient/paired_sums.hpp"
#include "ops/conv/sparse/scheme.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

std::string name_of(const Panels& panels) {
  constexpr std::array kProducts{"", " bf16", " s16", " u8s8", " s8s8"};
  return concat("direct ", panels.kind->name, kProducts[size_t(panels.product)]);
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

std::string details_of(const DirectScheme& scheme, const Problem& problem, const Panels& panels) {
  const int64_t phases = volume(problem.along_axes(&Axis::phases));
  const InputLayout input(problem, panels, scheme, panels[0].inputs.size());
  return concat(
      blocks_of(scheme.block), phases > 1 ? concat(" in each of ", phases, " phases") : "",
      scheme.rows > 1 ? concat(", ", scheme.rows, " rows a tile") : "",
      input.in_place ? ", input read in place" : ", input staged",
      problem.given_weights ? ", weights packed " + counted(scheme.panels, "panel") + " at a time"
                            : "");
}

std::string sharing_of(const Panels& panels, int workers) {
  return concat(", panels of ", panels.size, " channels, ", counted(workers, "worker"));
}

// Tiles that overhang the image count in full, but idle lanes do not.
double multiplications_of(const Problem& problem, const Tile& tile, const Cpu& cpu) {
  const Terms terms(problem, tile);
  const double reached = has_narrow_terms(Panels(problem, cpu)) ? 1 : terms.share_reached();
  return double(Tiling(problem, tile).count()) * double(tile.positions()) *
         double(terms.phases() * terms.count()) * reached * double(problem.group_inputs) *
         double(problem.output_channels());
}

}  // namespace

std::string name_of(const Tile& tile, const Problem& problem, bool of_gradient) {
  std::vector<std::string> axes;
  for (int i = 0; i < kAxes; ++i) {
    if (axes.empty() && problem.axes[i].taps == 1 && i < kWidth) continue;
    axes.push_back(of_gradient ? concat("F(", tile.taps[i], ",", tile.outputs[i], ")")
                               : concat("F(", tile.outputs[i], ",", tile.taps[i], ")"));
  }
  if (tile.fold > 0) return axes.back() + " folded";
  if (std::ranges::count(axes, axes[0]) == std::ssize(axes)) return axes[0];
  return std::accumulate(axes.begin() + 1, axes.end(), axes[0],
                         [](const auto& left, const auto& right) { return left + "x" + right; });
}

std::string skipping_zeros(double most_share) {
  if (most_share >= 1) return ", zeros skipped";
  return concat(", zeros skipped if over ", std::lround(100 * (1 - most_share)), "%");
}

Description describe(const Scheme& scheme, const Problem& problem, const Cpu& cpu) {
  const Panels panels(problem, cpu);
  if (const WinogradScheme* winograd = scheme.winograd()) {
    return {concat("winograd ", name_of(winograd->tile, problem), name_of(winograd->schedule)),
            concat(tiles_of(problem, winograd->tile, winograd->block),
                   winograd->streams_weights()
                       ? concat(", weights transformed ", winograd->depth, " inputs at a time")
                       : "",
                   winograd->schedule == Schedule::spread
                       ? concat(", tasks of ",
                                counted(std::min(winograd->block, winograd->portion), "tile"),
                                " and ", counted(winograd->panels, "panel"))
                       : "",
                   sharing_of(panels, scheme.workers)),
            scheme.cycles};
  }
  if (const auto* depthwise = std::get_if<DepthwiseScheme>(&scheme.method)) {
    return {depthwise->is_planar ? "direct planar" : "direct depthwise",
            concat("tasks of ", counted(volume(depthwise->block), "register tile"), " by ",
                   counted(depthwise->channels, "channel"), sharing_of(panels, scheme.workers)),
            scheme.cycles};
  }
  const Problem in_rows = with_long_rows(problem);
  const std::optional<SparseScheme> sparse = sparse_scheme(in_rows, scheme.workers, cpu);
  return {name_of(panels),
          details_of(std::get<DirectScheme>(scheme.method), in_rows, panels) +
              (sparse ? skipping_zeros(sparse->cut.most_share()) : "") +
              sharing_of(panels, scheme.workers),
          scheme.cycles};
}

Description describe(const GradientScheme& scheme, const Problem& problem, const Cpu& cpu) {
  const Panels panels(problem, cpu);
  const GradientOrder& order = scheme.order;
  const std::string tasks =
      concat(", ", counted(order.slices, "slice"), ", tasks of ", counted(scheme.inputs, "input"),
             " and ", counted(scheme.panels, "panel"), sharing_of(panels, scheme.workers));
  if (!order.tile) {
    return {name_of(order.in_pairs ? paired_panels(panels, PairSteps(order.block), cpu) : panels),
            blocks_of(order.block) + tasks, scheme.cycles};
  }
  return {concat("winograd ", name_of(*order.tile, problem, true), name_of(order.schedule)),
          tiles_of(problem, *order.tile, order.tiles) + tasks, scheme.cycles};
}

Explanation explain(const Scheme& scheme, const Problem& problem, const Cpu& cpu) {
  Explanation explanation{.plan = describe(scheme, problem, cpu),
                          .winograd = scheme.winograd() != nullptr};
  if (!problem.prologue.empty()) explanation.plan.details += ", with a prologue";
  if (explanation.winograd && !problem.transforms_weights()) {
    const Tile& tile = scheme.winograd()->tile;
    explanation.packed_bytes = transformed_weight_bytes(Panels(problem, cpu), {problem, tile});
    explanation.multiplications = multiplications_of(problem, tile, cpu);
  }
  return explanation;
}

void compare(Explanation& explanation, std::vector<Description> candidates, const Menu& menu,
             const std::optional<std::string>& why_direct) {
  std::ranges::stable_sort(candidates, {}, &Description::cycles);
  for (const Description& rival : candidates) {
    if (rival.name != explanation.plan.name &&
        std::ranges::count(explanation.rivals, rival.name, &Description::name) == 0) {
      explanation.rivals.push_back(rival);
    }
  }
  if (why_direct || explanation.rivals.empty()) {
    explanation.reason =
        (why_direct ? *why_direct + " " : "") + "Its blocks have the lowest estimated cost.";
    return;
  }
  const Description& rival = explanation.rivals.front();
  const auto percent = std::lround(100 * (rival.cycles / explanation.plan.cycles - 1));
  explanation.reason = menu.direct ? "" : "Winograd was asked for. ";
  explanation.reason +=
      percent >= 0 ? concat("It has the lowest estimated cost: ", rival.name, " takes ", percent,
                            "% longer.")
                   : "It is the cheapest on one thread with channels-last tensors, which alone "
                     "choose the arithmetic, so that results depend on neither.";
}

}  // namespace tilefold::impl::conv

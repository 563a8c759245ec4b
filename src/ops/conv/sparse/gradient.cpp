#include "ops/conv/sparse/gradient.hpp"

#include <algorithm>
#include <utility>

#include "ops/conv/planning/cost_terms.hpp"
#include "ops/conv/sparse/scheme.hpp"

namespace tilefold::impl::conv {
namespace {

// Gives the outputs that one kernel call should take, or 0 if no fast number divides them all.
int64_t sparse_panel_of(int64_t outputs, int64_t lanes) {
  for (const int64_t vectors : {8, 9, 10, 11, 12, 7, 6}) {
    if (outputs % (vectors * lanes) == 0) return vectors * lanes;
  }
  return 0;
}

}  // namespace

bool may_skip_zeros_in_gradient(const Problem& problem) {
  return problem.given_weights && problem.groups == 1 && !problem.is_padded() &&
         volume(problem.along_axes(&Axis::taps)) == 1 &&
         std::min(problem.group_inputs, problem.group_outputs) >= 48;
}

std::optional<SparseGradient> sparse_gradient(GradientProblem problem, const GradientScheme& dense,
                                              const Cpu& cpu) {
  if (!may_skip_zeros_in_gradient(problem) || dense.order.in_pairs) return {};
  if (problem.is_exchanged) problem = exchanged(std::move(problem));
  GradientScheme scheme = dense;
  GradientOrder& order = scheme.order;
  order.sparse_panel = sparse_panel_of(problem.group_outputs, cpu.target.lanes);
  if (order.sparse_panel == 0) return {};
  const Panels panels = gradient_panels(problem, order, cpu);

  // A task's sums take half of L2. Smaller tasks transpose the same input more often.
  scheme.inputs = std::min(
      problem.group_inputs,
      even_block(ceil_div(problem.group_inputs, kLineFloats), 128 / kLineFloats) * kLineFloats);
  const int64_t panel_bytes = scheme.inputs * order.sparse_panel * kFloatBytes;
  scheme.panels = even_block(panels.count(), cpu.tuning.l2_bytes / 2 / panel_bytes);
  while (!share_evenly(order.slices * GradientParts(panels, scheme).count(), scheme.workers)) {
    if (scheme.panels == 1) return {};
    scheme.panels = even_block(panels.count(), scheme.panels - 1);
  }
  const int64_t pixels = volume(order.block);
  scheme.scratch_bytes =
      (3 * scheme.panels + 1) * panel_bytes +
      (pixels + kLineFloats) * (3 * scheme.inputs + order.sparse_panel) * kFloatBytes;

  SparseCut cut(panels, scheme.panels, pixels, scheme.inputs, cpu);
  order.sparse_chunk = cut.chunk;
  const Costs& costs = cpu.costs();
  const double vectors = cpu.cycles_for(real(scheme.panels * order.sparse_panel));
  cut.fixed_cycles += cpu.cycles_for(1) * costs.transposing +
                      vectors * costs.staging / real(scheme.inputs) +
                      vectors * costs.transposing / real(volume(problem.along_axes(&Axis::output)));
  const double products = real(volume(problem.along_axes(&Axis::output))) *
                          real(problem.group_inputs * problem.group_outputs);
  if (!cut.is_worth_it(products) || scheme.scratch_bytes > 4 * cpu.tuning.l2_bytes) return {};
  return SparseGradient{std::move(problem), scheme, cut.most_share()};
}

}  // namespace tilefold::impl::conv

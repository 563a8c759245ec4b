#include "ops/conv/direct/row_kernels.hpp"

#include "ops/conv/direct/upcoming.hpp"
#include "ops/conv/kinds/setup.hpp"

namespace tilefold::impl::conv {
namespace {

// Weights that come with the call were packed a moment ago, so they are in L2 if they fit.
bool weights_miss_l2(const Problem& problem, const Panels& panels, const Cpu& cpu) {
  const int64_t width = problem.given_weights ? panels.widest() : panels.total_width();
  return panels.depth(problem) * width * kFloatBytes >
         cpu.tuning.l2_bytes / (problem.given_weights ? 2 : 4);
}

// Gives the paces at which a kernel prefetches the next block, and the next chunk of weights.
PrefetchPaces paces_of(const RowSetup& row, const SumCut& cut) {
  const auto& [problem, panels, scheme, input, cpu] = static_cast<const DirectSetup&>(row);
  const int64_t steps = panels.kind->prefetch_steps(row) * volume(scheme.block) /
                        (scheme.block[kWidth] * scheme.rows);
  UpcomingBytes upcoming(problem, input, cpu);
  if (scheme.panels < panels.count()) upcoming.output = 0;  // A sweep writes only part of it.
  const int64_t entries = row.table.size() * ceil_div(panels.group_words, cut.tap_words);
  PrefetchPaces paces = upcoming.paces(steps * entries * std::min(scheme.panels, panels.count()));
  if (panels.kind->prefetches_weights && weights_miss_l2(problem, panels, cpu)) {
    paces.back() = prefetch_pace(row.table.entry_depth() * panels.widest() * kFloatBytes, steps);
  }
  return paces;
}

}  // namespace

// The chunk of weights in use and the next one leave most of L2 to the block's input.
RowKernels::RowKernels(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
                       const InputLayout& input, int64_t channels, int64_t words,
                       const Epilogue& epilogue, const Cpu& cpu)
    : taps_(problem, panels, input, panels.width_of(channels), words, cpu.tuning.l2_bytes / 8),
      weight_words_(panels.depth(problem) * panels.width_of(channels)) {
  const SumCut cut(problem, panels);
  const Axis& row_axis = problem.axes[scheme.row_axis];
  const auto cover = [&](const Phase& phase, int64_t all_columns) {
    for (const Range columns : unlike_blocks(all_columns, scheme.block[kWidth])) {
      const TapRow row = input.tap_row(columns, phase.first_tap, phase.row_taps);
      if (find(columns.size(), row) != nullptr) continue;
      const RowSetup setup{
          {problem, panels, scheme, input, cpu}, taps_, channels, columns.size(), row};
      const PrefetchPaces paces = paces_of(setup, cut);
      const int64_t pixel = round_up(channels, panels.lanes);
      const Epilogue store{{}, {{.row = columns.size() * pixel, .column = pixel}}};
      const auto generate = [&](int64_t rows) {
        return panels.kind->generate(setup, rows, paces, cut.is_long ? store : epilogue);
      };
      Form form{columns.size(),
                row,
                panels.kind->prefetch_steps(setup),
                {row_axis.output, scheme.rows, generate}};
      form.by_rows.cover(row_axis.positions(row_axis.phases - 1), scheme.rows, generate);
      if (cut.is_long) {
        form.finish =
            generate_finish(cpu.target, {channels, columns.size(), columns.size()}, epilogue);
      }
      forms_.push_back(std::move(form));
    }
  };
  const Axis& width = problem.axes[kWidth];
  for (const Phase& phase : taps_.phases()) cover(phase, width.positions(phase.index[kWidth]));
  if (!taps_.has_empty_phases()) return;
  for (const int64_t phase : {int64_t{0}, width.phases - 1}) cover({}, width.positions(phase));
}

const RowKernels::Form* RowKernels::find(int64_t columns, const TapRow& row) const {
  const auto found = std::ranges::find_if(
      forms_, [&](const Form& form) { return form.columns == columns && form.row == row; });
  return found != forms_.end() ? &*found : nullptr;
}

}  // namespace tilefold::impl::conv

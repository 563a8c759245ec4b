// Estimates the cycles and the scratch of a direct scheme.
#include "ops/conv/planning/cost.hpp"

#include <cmath>
#include <numeric>

#include "ops/conv/direct/sum_cut.hpp"
#include "ops/conv/direct/upcoming.hpp"
#include "ops/conv/kinds/setup.hpp"
#include "ops/conv/outputs.hpp"

namespace tilefold::impl::conv {
namespace {

// Counts the phases that have outputs.
double phase_count(const Problem& problem) {
  return real(volume(problem.elements_of(Point{1, 1, 1, 1})));
}

// Gives the cycles of all of a direct plan's kernel calls, with their data in the cache.
double direct_arithmetic(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
                         const InputLayout& input, double depth, const Cpu& cpu) {
  const Point extents = problem.along_axes(&Axis::output);
  const double phases = phase_count(problem);
  for (int axis = 0; axis < kWidth && !panels.compensates; ++axis) {
    if (scheme.tile()[axis] == 1) depth *= share_inside(problem.axes[axis]);
  }
  // A tile's remaining columns still load all their weights.
  if (input.skips_columns) depth *= std::lerp(1.0, share_inside(problem.axes[kWidth]), 0.8);
  const auto across_width = [&](int64_t rows) {
    return over_blocks(extents[kWidth], scheme.block[kWidth], [&](int64_t columns) {
      if (!panels.kind->rows_run_on || rows == 1) {
        return phases * reduction_cycles(panels, rows, columns, depth / phases, cpu);
      }
      const int64_t pitch = input.output_stride(scheme.row_axis) / input.output_stride(kWidth);
      return phases *
             reduction_cycles(panels, 1, (rows - 1) * pitch + columns, depth / phases, cpu);
    });
  };
  const double planes = real(volume(extents)) / real(extents[kWidth] * extents[scheme.row_axis]);
  return planes * over_blocks(extents[scheme.row_axis], scheme.rows, across_width);
}

}  // namespace

Cost estimate(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
              const Cpu& cpu, int workers) {
  const InputLayout input(problem, panels, scheme, panels[0].inputs.size());
  const double depth = real(panels.depth(problem));
  const int64_t blocks = Grid(problem.along_axes(&Axis::output), scheme.block).count();
  const int64_t sweep = std::min(scheme.panels, panels.count());
  const int64_t sweeps = ceil_div(panels.count(), sweep);

  const double compute = direct_arithmetic(problem, panels, scheme, input, depth, cpu) *
                         panels.kind->slowdown({problem, panels, scheme, input, cpu});
  const int64_t tasks = blocks * panels.count();
  const int64_t stagings =
      panels.kind->spans_groups ? panels.count() : std::max(problem.groups, sweeps);
  const double block_input =
      input.in_place ? real(input.pixels_read() * panels.words_of(panels[0].inputs.size()))
                     : real(input.staged_words());
  const double block_sums = real(volume(scheme.block) * panels.widest());
  const double block_output = block_sums * phase_count(problem);
  // Workers that share a block each read its input.
  const auto visits = [&](int64_t count) {
    return real(count + workers - std::gcd(count, int64_t{workers}));
  };
  double serial = real(tasks) * cpu.costs().task;
  if (!input.in_place) {
    serial += visits(blocks * stagings) *
              staging_cycles(block_input, real(volume(input.extents) / input.extents[kWidth]),
                             !problem.input.has_contiguous_channels(), cpu);
    serial += visits(blocks * stagings) *
              prologue_cycles(problem, real(input.pixels_read() * panels[0].inputs.size()), cpu);
  }
  serial +=
      real(OutputStage::staged_tensors(problem) * tasks) *
      staging_cycles(block_output, real(volume(scheme.block) / scheme.block[kWidth]), true, cpu);

  const double weights = bytes(depth * real(panels.total_width()));
  const double in_use = weights / real(sweeps);
  const double chunks = std::min(in_use, real(cpu.tuning.l2_bytes) / 4);
  const UpcomingBytes upcoming(problem, input, cpu);
  const bool prefetches_output = upcoming.output > 0 && sweeps == 1;
  // Other panels' channels lie between those that it reads in place, and come with them.
  const double between =
      input.in_place
          ? real(input.pixels_read() * panels.words_of(problem.input_channels())) - block_input
          : 0;
  const double block_bytes = bytes(2 * block_input + 0.5 * between + block_output) +
                             (prefetches_output ? real(upcoming.output) : 0);
  const Activations all(problem, cpu);
  double traffic = (all.input + all.output) * all.byte_cycles;
  serial += cpu.costs().unhidden_share * all.byte_cycles *
            ((upcoming.input > 0 ? 0 : all.input) + (prefetches_output ? 0 : all.output));
  // One panel's outputs are short stretches, which the hardware does not follow.
  if (!prefetches_output && panels.count() > 2) {
    serial += cpu.costs().input_wait * all.byte_cycles * all.output;
  }
  if (problem.given_weights) {
    serial += visits(sweeps) / real(sweeps) *
              packing_cycles(real(problem.depth()) * real(panels.total_width()), cpu);
    const double all_input = real(blocks) * bytes(block_input);
    traffic += real(sweeps - 1) * l2_misses(all_input + in_use, cpu) * reread(all_input, cpu);
  } else {
    traffic += weights * weight_cycles(weights, cpu);
  }
  const double weights_again =
      real(blocks - 1) * l2_misses(in_use + block_bytes, cpu) * reread(weights, cpu);
  const double input_again = real(tasks) * l2_misses(block_bytes + chunks, cpu) *
                             reread(bytes(block_input), cpu) *
                             std::ceil(weights / real(panels.count()) / chunks);
  traffic += weights_again + input_again;
  serial += cpu.costs().weight_wait * weights_again + cpu.costs().input_wait * input_again;
  // Nothing hides the wait for a worker's first block.
  const double start =
      l2_misses(real(blocks) * block_bytes + weights, cpu) * reread(bytes(block_input), cpu) * 0.25;

  // A long sum also has its totals and their excesses.
  const double sums = SumCut(problem, panels).is_long
                          ? 3 * real(volume(scheme.block) * round_up(panels.size, panels.lanes))
                          : block_sums;
  const double scratch = bytes((input.in_place ? 0 : block_input) + sums +
                               block_output * real(OutputStage::staged_tensors(problem)));
  // The last blocks are smaller, but a worker with few tasks may get only whole ones.
  const double unevenness =
      real(blocks * volume(scheme.block)) / real(volume(problem.along_axes(&Axis::output)));
  const double work =
      (overlapped(compute, traffic) + serial) *
      (workers == 1 ? 1 : std::lerp(1.0, unevenness, 1 / real(ceil_div(tasks, workers))));
  return {in_parallel(work, tasks, workers, cpu) + start,
          static_cast<int64_t>(std::min(scratch, real(kHuge)))};
}

}  // namespace tilefold::impl::conv

#include "ops/conv/cost.hpp"

#include <cmath>
#include <numeric>

#include "ops/conv/direct/upcoming.hpp"
#include "ops/conv/output_stage.hpp"
#include "ops/conv/winograd/input.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr double kStretchCycles = 60;  // To start on a stretch of one channel of a planar tensor.

constexpr double kGatherCycles = 2;  // For a pixel of one narrow term.

// Those that have outputs.
double phase_count(const Problem& problem) {
  return real(volume(problem.elements_of(Point{1, 1, 1, 1})));
}

// All of a direct plan's kernel calls, with their data in the cache.
double direct_arithmetic(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                         const InputLayout& input, double depth, const Cpu& cpu) {
  const Point extents = problem.along_axes(&Axis::output);
  const double phases = phase_count(problem);
  for (int axis = 0; axis < kWidth && !panels.compensates; ++axis) {
    if (plan.tile()[axis] == 1) depth *= share_inside(problem.axes[axis]);
  }
  // A tile's remaining columns still load all their weights.
  if (input.skips_columns) depth *= std::lerp(1.0, share_inside(problem.axes[kWidth]), 0.8);
  const auto across_width = [&](int64_t rows) {
    return over_blocks(extents[kWidth], plan.block[kWidth], [&](int64_t columns) {
      if (!panels.uses_matrices || rows == 1) {
        return phases * reduction_cycles(panels, rows, columns, depth / phases, cpu);
      }
      const int64_t pitch = input.output_stride(plan.row_axis) / input.output_stride(kWidth);
      return phases *
             reduction_cycles(panels, 1, (rows - 1) * pitch + columns, depth / phases, cpu);
    });
  };
  const double planes = real(volume(extents)) / real(extents[kWidth] * extents[plan.row_axis]);
  return planes * over_blocks(extents[plan.row_axis], plan.rows, across_width);
}

// Winograd works a run of tiles at a time. Planar tensors are staged, and like their runs long.
double run_cycles(const Problem& problem, const WinogradPlan& plan, const Tiling& tiling,
                  double inputs, double outputs, double calls) {
  const int64_t last = tiling.count() - 1;
  const int64_t runs = 1 + last / plan.block + last / tiling.columns() -
                       last / std::lcm(plan.block, tiling.columns());
  const auto rows = [](const Point& extents) { return real(extents[kDepth] * extents[kHeight]); };
  const double gathered =
      problem.input.has_contiguous_channels() ? 0 : inputs * rows(plan.tile.points());
  const double scattered =
      real(OutputStage::staged_tensors(problem)) * outputs * rows(plan.tile.outputs);
  return real(runs) * ((gathered + scattered) * kStretchCycles + calls * 2 * kCallCycles);
}

}  // namespace

Cost estimate(const Problem& problem, const Panels& panels, const DirectPlan& plan, const Cpu& cpu,
              int workers) {
  const InputLayout input(problem, panels, plan, panels[0].inputs.size());
  const double depth = real(panels.depth(problem));
  const int64_t blocks = Grid(problem.along_axes(&Axis::output), plan.block).count();
  const int64_t sweep = std::min(plan.panels, panels.count());
  const int64_t sweeps = ceil_div(panels.count(), sweep);

  const double compute = direct_arithmetic(problem, panels, plan, input, depth, cpu);
  const int64_t tasks = blocks * panels.count();
  const int64_t stagings =
      panels.reduction == Reduction::window ? panels.count() : std::max(problem.groups, sweeps);
  const double block_input =
      input.in_place ? real(input.pixels_read() * panels.words_of(panels[0].inputs.size()))
                     : real(input.staged_floats());
  const double block_sums = real(volume(plan.block) * panels.widest());
  const double block_output = block_sums * phase_count(problem);
  // Workers that share a block each read its input.
  const auto visits = [&](int64_t count) {
    return real(count + workers - std::gcd(count, int64_t{workers}));
  };
  double serial = real(tasks) * kTaskCycles;
  if (!input.in_place) {
    serial += visits(blocks * stagings) *
              staging_cycles(block_input, real(volume(input.extents) / input.extents[kWidth]),
                             !problem.input.has_contiguous_channels(), cpu.target);
  }
  serial +=
      real(OutputStage::staged_tensors(problem) * tasks) *
      staging_cycles(block_output, real(volume(plan.block) / plan.block[kWidth]), true, cpu.target);

  const double weights = bytes(depth * real(panels.total_width()));
  const double in_use = weights / real(sweeps);
  const double chunks = std::min(in_use, real(cpu.l2_bytes) / 4);
  const UpcomingBytes upcoming(problem, input, cpu);
  const bool prefetches_output = upcoming.output > 0 && sweeps == 1;
  const double block_bytes =
      bytes(2 * block_input + block_output) + (prefetches_output ? real(upcoming.output) : 0);
  const Activations all(problem, cpu);
  double traffic = (all.input + all.output) * all.byte_cycles;
  serial += kUnhiddenShare * all.byte_cycles *
            ((upcoming.input > 0 ? 0 : all.input) + (prefetches_output ? 0 : all.output));
  if (problem.given_weights) {
    serial += visits(sweeps) / real(sweeps) *
              packing_cycles(real(problem.depth()) * real(panels.total_width()), cpu);
    const double all_input = real(blocks) * bytes(block_input);
    traffic += real(sweeps - 1) * l2_misses(all_input + in_use, cpu) * reread(all_input, cpu);
  } else {
    traffic += weights * weight_cycles(weights, cpu);
  }
  traffic += real(blocks - 1) * l2_misses(in_use + block_bytes, cpu) * reread(weights, cpu);
  traffic += real(tasks) * l2_misses(block_bytes + chunks, cpu) * reread(bytes(block_input), cpu) *
             std::ceil(weights / real(panels.count()) / chunks);
  // Nothing hides the wait for a worker's first block.
  const double start =
      l2_misses(real(blocks) * block_bytes + weights, cpu) * reread(bytes(block_input), cpu) / 4;

  const double scratch = bytes((input.in_place ? 0 : block_input) + block_sums +
                               block_output * real(OutputStage::staged_tensors(problem)));
  return {in_parallel(overlapped(compute, traffic) + serial, tasks, workers) + start,
          static_cast<int64_t>(std::min(scratch, real(kHuge)))};
}

Cost estimate(const Problem& problem, const Panels& panels, const WinogradPlan& plan,
              const Cpu& cpu, int workers) {
  // All is for one part, a group in one phase, until the end.
  const Tiling tiling(problem, plan.tile);
  const Terms terms(problem, plan.tile);
  const PlaneLayout planes(panels, terms, plan);
  const bool fused = plan.schedule == Schedule::fused;
  const int64_t parts = problem.groups * terms.phases();
  const double tiles = real(tiling.count());
  const int64_t blocks = ceil_div(tiling.count(), plan.block);
  const double positions = real(plan.tile.positions());
  const bool gathers = gathers_terms(problem.group_inputs, terms.count(), problem.input.type);
  const double calls = gathers ? 1 : real(terms.count());
  const double inputs =
      calls * real(round_up(problem.group_inputs * (gathers ? terms.count() : 1), panels.lanes));
  const double outputs = real(panels.run_width());
  const double panel_count = real(panels.per_run);
  const double reached = has_narrow_terms(panels) ? 1 : terms.share_reached();
  const Panels multiplied = panels.for_winograd();

  const double compute =
      positions / real(problem.groups) *
      over_blocks(tiling.count(), std::min(plan.block, plan.slice), [&](int64_t count) {
        return over_blocks(problem.group_inputs, planes.depth, [&](int64_t depth) {
          const double words =
              real(terms.count()) * reached * real(ceil_div(depth, multiplied.in_word));
          return reduction_cycles(multiplied, 1, count, words + (plan.streams_weights() ? 4 : 0),
                                  cpu);
        });
      });
  const double weights = real(transformed_weight_bytes(panels, terms)) / real(parts);
  const double block_inputs = bytes(positions * real(plan.block) * real(planes.input_row) *
                                    real(ceil_div(problem.group_inputs, planes.depth)));
  const double block_products = bytes(real(planes.product_floats));
  const double panel_weights = weights / panel_count;
  const double share = real(planes.depth) / real(problem.group_inputs);
  const double piece = panel_weights * share;
  const double input_misses =
      l2_misses(fused ? block_products + weights : block_inputs + block_products + piece, cpu);
  const double product_misses = fused ? l2_misses(block_products + weights / 2, cpu) : input_misses;

  const double far = far_cycles(weights / 6 + block_products + (fused ? 0 : block_inputs), cpu);
  double traffic = real(blocks) * input_misses * block_inputs *
                   (far + (fused ? 0 : (panel_count - 1) / 3 / cpu.l3_bandwidth));
  const auto weight_transform = [&](double phases, double misses, double its_far) {
    return packing_cycles(real(problem.depth()) * outputs, cpu) / phases +
           weights / kFloatBytes *
               (transform_cycles(plan.tile, 2 * misses, its_far, cpu.target) / 2);
  };
  double first_of_all = 0;
  double streaming = 0;
  if (plan.streams_weights()) {
    const double misses = l2_misses(1.25 * piece + block_products + share * block_inputs, cpu);
    streaming = real(blocks) * weight_transform(1, misses, 1 / cpu.l3_bandwidth);
    traffic += real(blocks) * panel_count * misses * (2 * block_products / share + panel_weights) /
               cpu.l3_bandwidth;
  } else {
    if (problem.given_weights) {
      const double all = real(parts) * weights;
      first_of_all = in_parallel(
          real(parts) * weight_transform(real(terms.phases()), 1.5 * l2_misses(all, cpu),
                                         far_cycles(all, cpu)),
          4 * panels.count(), workers);
    }
    traffic += weights * weight_cycles(real(parts) * weights, cpu);
    // Each worker with blocks of its own needs all the weights in its own cache.
    const int64_t firsts = fused ? std::min(blocks, ceil_div(workers, parts)) : 1;
    traffic +=
        (real(firsts - 1) + real(blocks - firsts) * l2_misses(weights + block_products, cpu)) *
        reread(weights, cpu);
  }

  const auto transform = [&](double channels, double its_calls, double misses) {
    return tiles * (its_calls * kTransformCallCycles +
                    positions * channels * transform_cycles(plan.tile, misses, far, cpu.target));
  };
  const Activations all(problem, cpu);
  const double activations =
      (all.input + all.output / real(terms.phases())) * all.byte_cycles / real(problem.groups);
  const double edges = (activations + run_cycles(problem, plan, tiling, inputs, outputs,
                                                 real(terms.count()) + panel_count)) /
                       2;
  const double forward =
      (gathers ? tiles * positions * real(terms.count()) * kGatherCycles : 0) +
      transform(inputs, calls, l2_misses(fused ? block_products : block_inputs, cpu)) + edges;
  const double inverse = transform(outputs, panel_count, product_misses) + edges;
  const double rest = overlapped(compute, traffic) + inverse + streaming;

  const int64_t scratch = (planes.shared_floats + planes.product_floats) * kFloatBytes;
  if (fused) {
    return {first_of_all +
                in_parallel(real(parts) * (forward + rest), capped_product(parts, blocks), workers),
            scratch};
  }
  const auto stage = [&](double cycles, int64_t tasks) {
    return real(parts * blocks) * in_parallel(cycles / real(blocks), tasks, workers);
  };
  if (plan.schedule == Schedule::staged) {
    return {first_of_all + stage(forward, plan.block) + stage(rest, panels.per_run), scratch};
  }
  // The products, too, pass from core to core.
  const double passing = real(blocks) * block_products / cpu.l3_bandwidth;
  return {first_of_all + stage(forward, plan.block) +
              stage(rest - inverse,
                    panels.per_run * plan.tile.positions() * ceil_div(plan.block, plan.slice)) +
              stage(inverse + passing, panels.per_run * plan.block),
          scratch};
}

}  // namespace tilefold::impl::conv

#include "ops/conv/gradient/cost.hpp"

#include "ops/conv/gradient/kind.hpp"
#include "ops/conv/gradient/output_gradient.hpp"
#include "ops/conv/gradient/paired_sums.hpp"
#include "ops/conv/gradient/planes.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {
namespace {

// What the tasks of a plan have in common, whatever its algorithm.
struct Split {
  Split(const Problem& problem, const Panels& panels, const GradientScheme& scheme, const Cpu& cpu)
      : tasks(scheme.order.slices * GradientParts(panels, scheme).count()),
        groups(ceil_div(scheme.panels, panels.per_run)),
        input_reads(panels.kind->spans_groups ? 1 : real(ceil_div(panels.per_run, scheme.panels))),
        gradient_reads(real(ceil_div(problem.group_inputs, scheme.inputs))),
        weight_floats(real(problem.depth()) * real(panels.total_width())) {
    const Activations all(problem, cpu);
    // The hardware fetches the lines beside a task's channels too, which other groups' tasks want.
    const auto reads = [&](int64_t channels) {
      const double tasks_across = real(problem.groups) / real(groups);
      return std::min(tasks_across, 1 + 2 * kLineBytes / bytes(real(groups * channels)));
    };
    const bool spans_groups = panels.kind->spans_groups;
    input_wait = all.input * all.byte_cycles * (spans_groups ? 1 : reads(problem.group_inputs));
    gradient_wait =
        all.output * all.byte_cycles * (spans_groups ? 1 : reads(problem.group_outputs));
    const double copies = bytes(weight_floats) * real(scheme.order.slices - 1);
    totals = packing_cycles(weight_floats, cpu) +
             copies * (0.1 + 2 * l2_misses(copies, cpu) * far_cycles(copies, cpu));
  }

  int64_t tasks;
  int64_t groups;  // The groups in a task, unless its panels span groups.
  double input_reads;
  double gradient_reads;
  double weight_floats;

  // The cycles to read each tensor once, and to add the slices up and write the result.
  double input_wait;
  double gradient_wait;
  double totals;
};

Cost estimate_direct(const GradientProblem& problem, const Panels& panels,
                     const GradientScheme& scheme, const Cpu& cpu) {
  const Split split(problem, panels, scheme, cpu);
  const GradientKind& kind = gradient_kind(panels, scheme.order);
  const bool spans_groups = panels.kind->spans_groups;
  const Point& block = scheme.order.block;
  const Point extents = problem.along_axes(&Axis::output);
  const int64_t channels = spans_groups ? panels[0].inputs.size() : scheme.inputs;
  const InputLayout input(problem, panels, reading_plan(problem, panels, scheme.order), channels);
  const double blocks = real(Grid(extents, block).count());
  const double compute = blocks * kind.block_cycles(problem, panels, scheme, input,
                                                    real(volume(extents)) / blocks, cpu);
  const int64_t taps = volume(problem.along_axes(&Axis::taps));

  const double block_input =
      input.in_place ? real(input.pixels_read() * channels) : real(input.staged_words());
  const double block_gradient = real(volume(block) * panels.widest());
  const double panel_visits = blocks * split.gradient_reads * real(panels.count());
  double serial =
      (blocks * real(split.tasks / scheme.order.slices) + panel_visits) * cpu.costs().task +
      split.totals;
  if (!input.in_place) {
    const double visits = spans_groups
                              ? panel_visits
                              : blocks * real(split.tasks / scheme.order.slices * split.groups);
    serial +=
        visits * staging_cycles(block_input, real(volume(input.extents) / input.extents[kWidth]),
                                !problem.input.has_contiguous_channels(), cpu);
  }
  if (!OutputGradient::is_usable(problem, panels, scheme)) {
    serial += panel_visits *
              staging_cycles(block_gradient, 1, !problem.tensors[0].has_contiguous_channels(), cpu);
  }

  const double sums = bytes(real(taps * scheme.inputs * scheme.panels * panels.widest()));
  const double pairs = scheme.order.in_pairs ? bytes(real(taps * scheme.inputs + panels.widest()) *
                                                     real(spread_stride(PairSteps(block).words)))
                                             : 0;
  const UpcomingBytes upcoming = upcoming_bytes(problem, panels, scheme, input, cpu);
  const double operands = pairs + bytes(block_input * real(input.in_place ? split.groups : 1) +
                                        block_gradient * real(scheme.panels)) /
                                      (scheme.order.in_pairs ? 2 : 1);
  const double misses =
      l2_misses(sums + operands + 1.5 * real(upcoming.input + upcoming.output), cpu);
  const double input_wait = split.input_reads * split.input_wait;
  const double gradient_wait = split.gradient_reads * split.gradient_wait;
  serial += 2 * cpu.costs().unhidden_share *
            ((upcoming.input > 0 ? 0 : input_wait) + (upcoming.output > 0 ? 0 : gradient_wait));
  serial += (blocks + real(scheme.order.slices)) * misses * bytes(split.weight_floats) /
            cpu.costs().l3_bandwidth;
  serial += panel_visits * misses * bytes(block_input + block_gradient) / cpu.costs().l3_bandwidth;
  const double traffic = input_wait + gradient_wait;

  const double copies = (kind.sums_by_rows ? 2 : 1) +
                        (has_stretches(Grid(extents, block).count(), scheme.order) ? 2 : 0);
  return {in_parallel(overlapped(compute, traffic) + serial, split.tasks, scheme.workers, cpu),
          static_cast<int64_t>(std::min(
              sums * copies + pairs + bytes((input.in_place ? 0 : block_input) + block_gradient),
              real(kHuge)))};
}

// Nothing prefetches one group's stretch of a pixel, so a transform waits for its start.
double scattered_wait(const Problem& problem, const Cpu& cpu) {
  if (problem.groups == 1) return 0;
  const Activations all(problem, cpu);
  const auto lines = [](double all_bytes, int64_t channels) {
    return all_bytes / kLineBytes * std::min(1.0, 2 * real(kLineFloats) / real(channels));
  };
  return cpu.costs().scattered_line * l2_misses(all.input + all.output, cpu) *
         (lines(all.input, problem.group_inputs) + lines(all.output, problem.group_outputs));
}

Cost estimate_winograd(const GradientProblem& problem, const Panels& panels,
                       const GradientScheme& scheme, const Tile& tile, const Cpu& cpu) {
  const Split split(problem, panels, scheme, cpu);
  const Terms terms(problem, tile);
  const GradientPlanes planes(panels, scheme, terms);
  const Tiling tiling(problem, tile);
  const double positions = real(tile.positions());
  const double tiles = real(tiling.count());
  const double blocks = real(ceil_div(tiling.count(), scheme.order.tiles));
  const double term_count = real(terms.count());
  const double inputs =
      term_count * real(problem.groups * round_up(problem.group_inputs, panels.lanes));
  const double outputs = real(panels.total_width());
  const double sum_floats = positions * term_count * real(problem.group_inputs) * outputs;
  const int64_t joined = has_narrow_terms(panels) ? terms.count() : 1;
  const double compute = positions * blocks *
                         (joined > 1 ? 1 : term_count * terms.share_reached()) *
                         outer_products(panels, problem.group_inputs * joined,
                                        scheme.inputs * joined, tiles / blocks, cpu);
  const double sums = bytes(real(planes.sums * scheme.panels));
  const double operands = bytes(real(planes.inputs + planes.gradients));
  const double misses = l2_misses(sums + operands, cpu);
  const double near = 1 / cpu.costs().l3_bandwidth;
  const auto transform = [&](double channels, double its_misses, double far) {
    const double calls = channels / real(std::max(scheme.inputs, panels.lanes));
    return tiles * (calls * cpu.costs().transform_call +
                    positions * channels * transform_cycles(tile, its_misses, far, cpu));
  };
  // The error bound looks for the peaks of each plane and each tap, a piece at a time.
  const double pieces = real(panels.count()) * split.gradient_reads;
  const double peaks =
      pieces * (positions * term_count + real(volume(problem.along_axes(&Axis::taps))));
  const double inverse =
      real(scheme.order.slices) *
          (sum_floats * transform_cycles(tile, misses, near, cpu) + peaks * cpu.costs().call) +
      split.totals;

  if (scheme.order.schedule == Schedule::fused) {
    const double waits =
        split.input_reads * split.input_wait + split.gradient_reads * split.gradient_wait;
    const double transforms =
        transform(inputs * split.input_reads + outputs * split.gradient_reads, misses, near) +
        std::max(waits, scattered_wait(problem, cpu));
    const double traffic = 2 * blocks * misses * bytes(sum_floats) * near;
    return {in_parallel(overlapped(compute, traffic) + transforms + inverse, split.tasks,
                        scheme.workers, cpu),
            static_cast<int64_t>(sums + operands)};
  }
  const double shared = bytes(real(planes.all_inputs + planes.all_gradients));
  const double far = far_cycles(shared, cpu);
  const double transforms =
      transform(inputs + outputs, l2_misses(shared, cpu), far) +
      std::max(split.input_wait + split.gradient_wait, scattered_wait(problem, cpu));
  const double traffic = real(split.tasks) * l2_misses(shared + sums, cpu) * operands * far;
  // No prefetch precedes the stores of the sums.
  const double storing = real(split.tasks) * l2_misses(sums + operands / 2, cpu) * sums * near;
  const int64_t runs =
      ceil_div(scheme.order.tiles, tiling.columns()) *
      (problem.groups * ceil_div(problem.group_inputs, scheme.inputs) + panels.count());
  return {blocks * (in_parallel(transforms / blocks, runs, scheme.workers, cpu) +
                    in_parallel((overlapped(compute, traffic) + storing + inverse) / blocks,
                                split.tasks / scheme.order.slices, scheme.workers, cpu)),
          static_cast<int64_t>(sums)};
}

}  // namespace

double outer_products(const Panels& panels, int64_t all_inputs, int64_t inputs, double depth,
                      const Cpu& cpu) {
  const double products = over_blocks(all_inputs, inputs, [&](int64_t count) {
    return reduction_cycles(panels, 1, count, depth, cpu);
  });
  return products * (fits_l1(static_cast<int64_t>(depth), panels.widest(), cpu)
                         ? cpu.costs().from_l1
                         : 1) +
         cpu.costs().adding_sums * cpu.cycles_for(real(all_inputs * panels.total_width()));
}

Cost estimate(const GradientProblem& problem, const Panels& panels, const GradientScheme& scheme,
              const Cpu& cpu) {
  return scheme.order.tile ? estimate_winograd(problem, panels, scheme, *scheme.order.tile, cpu)
                           : estimate_direct(problem, panels, scheme, cpu);
}

}  // namespace tilefold::impl::conv

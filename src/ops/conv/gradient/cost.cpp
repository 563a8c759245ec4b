#include "ops/conv/gradient/cost.hpp"

#include "ops/conv/gradient/output_gradient.hpp"
#include "ops/conv/gradient/planes.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {
namespace {

// What the tasks of a plan have in common, whatever its algorithm.
struct Split {
  Split(const Problem& problem, const Panels& panels, const GradientPlan& plan, const Cpu& cpu)
      : tasks(plan.order.slices * GradientParts(panels, plan).count()),
        input_reads(panels.reduction == Reduction::window
                        ? 1
                        : real(ceil_div(panels.per_run, plan.panels))),
        gradient_reads(real(ceil_div(problem.group_inputs, plan.inputs))),
        input_bytes(
            bytes(real(volume(problem.along_axes(&Axis::input))) * real(problem.input_channels()))),
        gradient_bytes(bytes(real(volume(problem.along_axes(&Axis::output))) *
                             real(problem.output_channels()))),
        weight_floats(real(problem.depth()) * real(panels.total_width())) {
    const double all = input_bytes + gradient_bytes;
    byte_cycles = l2_misses(all + bytes(weight_floats), cpu) * far_cycles(all, cpu);
    const double copies = bytes(weight_floats) * real(plan.order.slices - 1);
    totals = packing_cycles(weight_floats, cpu) +
             copies * (0.1 + 2 * l2_misses(copies, cpu) * far_cycles(copies, cpu));
  }

  int64_t tasks;
  double input_reads;
  double gradient_reads;
  double input_bytes;
  double gradient_bytes;
  double weight_floats;
  double byte_cycles;  // To read a byte of either tensor.
  double totals;       // The cycles to add the slices up and write the result.
};

// The GEMMs of one tap or position, for all channels. Sums in L2 are slow to add to.
double outer_products(const Panels& panels, int64_t all_inputs, int64_t inputs, double depth,
                      const Target& target) {
  constexpr double kAddingCycles = 2.5;
  return over_blocks(
             all_inputs, inputs,
             [&](int64_t count) { return reduction_cycles(panels, 1, count, depth, target); }) +
         kAddingCycles * real(all_inputs * panels.total_width()) / target.lanes;
}

Cost estimate_direct(const GradientProblem& problem, const Panels& panels, const GradientPlan& plan,
                     const Cpu& cpu) {
  const Split split(problem, panels, plan, cpu);
  const bool is_window = panels.reduction == Reduction::window;
  const Point& block = plan.order.block;
  const Point extents = problem.along_axes(&Axis::output);
  const int64_t channels = is_window ? panels[0].inputs.size() : plan.inputs;
  const InputLayout input(problem, panels, {block}, channels);
  const double blocks = real(Grid(extents, block).count());
  const double pixels = real(volume(extents)) / blocks;
  const double rows = real(volume(block) / block[kWidth]);
  const int64_t taps = volume(problem.along_axes(&Axis::taps));

  double compute = 0;
  if (is_window) {
    compute = blocks * (rows * reduction_cycles(panels, 1, block[kWidth], real(problem.depth()),
                                                cpu.target) +
                        3 * split.weight_floats / cpu.target.lanes);
  } else {
    const int64_t joined = input.joined_taps(problem, plan.inputs);
    compute = blocks * real(taps / joined) *
              outer_products(panels, problem.group_inputs * joined, plan.inputs * joined,
                             pixels + rows, cpu.target);
  }

  const double block_input =
      input.in_place ? real(volume(input.extents) * channels) : real(input.staged_floats());
  const double block_gradient = real(volume(block) * panels.widest());
  const double panel_visits = blocks * split.gradient_reads * real(panels.count());
  double serial = panel_visits * kTaskCycles + split.totals;
  if (!input.in_place) {
    const double visits = is_window ? panel_visits : blocks * real(split.tasks / plan.order.slices);
    serial +=
        visits * staging_cycles(block_input, real(volume(input.extents) / input.extents[kWidth]),
                                problem.input.channel != 1, cpu.target);
  }
  if (!OutputGradient::is_usable(problem, panels, plan)) {
    serial += panel_visits *
              staging_cycles(block_gradient, 1, problem.tensors[0].channel != 1, cpu.target);
  }

  const double sums = bytes(real(taps * plan.inputs * plan.panels * panels.widest()));
  const double operands = bytes(block_input + block_gradient * real(plan.panels));
  const double misses = l2_misses(sums + 2 * operands, cpu);
  // Only a task that reads most of a tensor's channels prefetches it.
  double traffic = 0;
  (split.input_reads > 1 || split.gradient_reads == 1 ? traffic : serial) +=
      split.input_reads * split.input_bytes * split.byte_cycles;
  (split.input_reads == 1 ? traffic : serial) +=
      split.gradient_reads * split.gradient_bytes * split.byte_cycles;
  serial +=
      (blocks - real(plan.order.slices)) * misses * bytes(split.weight_floats) / cpu.l3_bandwidth;
  traffic += panel_visits * l2_misses(bytes(2 * block_input + block_gradient), cpu) *
             bytes(block_input) * real(taps) / cpu.l3_bandwidth;

  return {in_parallel(overlapped(compute, traffic) + serial, split.tasks, plan.workers),
          static_cast<int64_t>(std::min(sums + bytes(block_input + block_gradient), real(kHuge)))};
}

Cost estimate_winograd(const GradientProblem& problem, const Panels& panels,
                       const GradientPlan& plan, Tile tile, const Cpu& cpu) {
  const Split split(problem, panels, plan, cpu);
  const GradientPlanes planes(panels, plan, tile);
  const Tiling tiling(problem, tile);
  const double positions = real(tile.positions());
  const double tiles = real(tiling.count());
  const double blocks = real(ceil_div(tiling.count(), plan.order.tiles));
  const double inputs = real(round_up(problem.group_inputs, panels.lanes));
  const double outputs = real(panels.total_width());
  const double compute =
      positions * blocks *
      outer_products(panels, problem.group_inputs, plan.inputs, tiles / blocks, cpu.target);
  const double sums = bytes(real(planes.sums * plan.panels));
  const double operands = bytes(real(planes.inputs + planes.gradients));
  const double misses = l2_misses(sums + operands, cpu);
  const double near = 1 / cpu.l3_bandwidth;
  const auto transform = [&](double channels, double its_misses, double far) {
    return tiles * positions * channels * transform_cycles(positions, its_misses, far, cpu.target);
  };
  const double inverse = real(plan.order.slices) * positions * inputs * outputs *
                             transform_cycles(positions, misses, near, cpu.target) +
                         split.totals;

  if (plan.order.schedule == Schedule::fused) {
    const double transforms =
        transform(inputs * split.input_reads + outputs * split.gradient_reads, misses, near) +
        (split.input_reads * split.input_bytes + split.gradient_reads * split.gradient_bytes) *
            split.byte_cycles;
    const double traffic = 2 * blocks * misses * bytes(positions * inputs * outputs) * near;
    return {
        in_parallel(overlapped(compute, traffic) + transforms + inverse, split.tasks, plan.workers),
        static_cast<int64_t>(sums + operands)};
  }
  const double shared = bytes(real(planes.all_inputs + planes.all_gradients));
  const double far = far_cycles(shared, cpu);
  const double transforms = transform(inputs + outputs, l2_misses(shared, cpu), far) +
                            (split.input_bytes + split.gradient_bytes) * split.byte_cycles;
  const double traffic = real(split.tasks) * l2_misses(shared + sums, cpu) * operands * far;
  const int64_t runs = ceil_div(plan.order.tiles, tiling.columns());
  return {blocks * (in_parallel(transforms / blocks, runs, plan.workers) +
                    in_parallel((overlapped(compute, traffic) + inverse) / blocks,
                                split.tasks / plan.order.slices, plan.workers)),
          static_cast<int64_t>(sums)};
}

}  // namespace

Cost estimate(const GradientProblem& problem, const Panels& panels, const GradientPlan& plan,
              const Cpu& cpu) {
  return plan.order.tile ? estimate_winograd(problem, panels, plan, *plan.order.tile, cpu)
                         : estimate_direct(problem, panels, plan, cpu);
}

}  // namespace tilefold::impl::conv

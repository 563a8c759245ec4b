// The constants were fitted to timings of every plan (bench/plans.cpp) on a Skylake server core.
#include "ops/conv/cost.hpp"

#include <cmath>
#include <numeric>

#include "kernels/gemm.hpp"
#include "kernels/window.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/output_stage.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

// Every core that we have a back end for starts two FMAs and two loads a cycle.
constexpr double kIssueRate = 2;
constexpr double kFmaLatency = 4;
constexpr double kWeightStall = 1.0 / 128;  // Cycles a byte of weights, even when prefetched.
constexpr double kCallCycles = 80;
constexpr double kStretchCycles = 60;  // To start on a stretch of one channel of a planar tensor.
constexpr double kTaskCycles = 800;
constexpr double kWakeCycles = 3000;  // To hand work to other threads and wait for them.

double real(int64_t count) { return static_cast<double>(count); }
double bytes(double floats) { return floats * kFloatBytes; }

// Prefetching hides the shorter of the two, and the better the shorter it is.
double overlapped(double compute, double traffic) {
  return std::sqrt(std::hypot(compute * compute, traffic * traffic));
}

// The share of a working set that is gone from L2 when it is next wanted.
double l2_misses(double working_bytes, const Cpu& cpu) {
  return std::clamp(0.8 * (working_bytes / real(cpu.l2_bytes) - 0.5), 0.0, 1.0);
}

// The cycles to fetch a byte of a working set that L2 has lost. Other cores take most of L3.
double far_cycles(double working_bytes, const Cpu& cpu) {
  const double l3_misses = std::clamp(6 * working_bytes / real(cpu.l3_bytes) - 0.9, 0.0, 1.0);
  return std::lerp(1 / cpu.l3_bandwidth, 1 / cpu.memory_bandwidth, l3_misses);
}

double reread(double array_bytes, const Cpu& cpu) {
  return array_bytes * far_cycles(array_bytes, cpu);
}

// The time of the slowest worker, when `cycles` are split into equal tasks.
double in_parallel(double cycles, int64_t tasks, int workers) {
  if (workers == 1 || tasks == 1) return cycles;
  return cycles / real(tasks) * (real(ceil_div(tasks, workers)) + 0.1) + kWakeCycles;
}

// Sums cycles(size) over the blocks that `total` is cut into.
template <class Cycles>
double over_blocks(int64_t total, int64_t block, const Cycles& cycles) {
  const int64_t rest = total % block;
  const int64_t whole = total / block;
  return (whole > 0 ? real(whole) * cycles(block) : 0) + (rest > 0 ? cycles(rest) : 0);
}

// One GEMM call for each panel.
double gemm_cycles(const Panels& panels, int64_t rows, int64_t columns, double depth,
                   const Target& target) {
  const double one_run = over_blocks(panels.run, panels.size, [&](int64_t channels) {
    const double tiles = real(ceil_div(columns, gemm_tile_pixels(target, channels)));
    const double pixels = real(rows * columns) / tiles;
    const double vectors = real(ceil_div(channels, target.lanes));
    const double arithmetic =
        std::max({pixels * vectors / kIssueRate, (pixels + vectors) / kIssueRate, kFmaLatency});
    const double step = arithmetic + bytes(vectors * target.lanes) * kWeightStall;
    return tiles * (depth * step + pixels * vectors + 20) + kCallCycles;
  });
  return one_run * real(panels.channels / panels.run);
}

// One window kernel call for each panel.
double window_cycles(const Panels& panels, int64_t columns, double depth) {
  const int64_t at_once = window_groups(panels.lanes, panels.group_inputs, panels.group_outputs);
  const double vectors = real(ceil_div(panels.channels / panels.group_outputs, at_once));
  return vectors * (depth + 2) * std::max(real(columns), kFmaLatency) +
         kCallCycles * real(panels.count());
}

// All of a direct plan's kernel calls, with their data in the cache.
double direct_arithmetic(const Problem& problem, const Panels& panels, const DirectPlan& plan,
                         double depth, const Target& target) {
  const Point extents = problem.along_axes(&Axis::output);
  const auto across_width = [&](int64_t rows) {
    return over_blocks(extents[kWidth], plan.block[kWidth], [&](int64_t columns) {
      return panels.reduction == Reduction::gemm ? gemm_cycles(panels, rows, columns, depth, target)
                                                 : window_cycles(panels, columns, depth);
    });
  };
  const double planes = real(volume(extents)) / real(extents[kWidth] * extents[plan.row_axis]);
  double cycles = planes * over_blocks(extents[plan.row_axis], plan.rows, across_width);
  for (int axis = 0; axis < kWidth; ++axis) {
    // Rows of taps that fall on padding are left out.
    const Axis& outer = problem.axes[axis];
    if (plan.tile()[axis] > 1 || !outer.is_padded()) continue;
    const int64_t lost =
        2 * outer.taps - outer.taps_inside(0).size() - outer.taps_inside(outer.output - 1).size();
    cycles *= 1 - real(lost) / 2 / real(outer.taps) * std::min(1.0, 2 / real(outer.output));
  }
  return cycles;
}

// A copy to or from scratch, beside the traffic that any access would cause.
double staging_cycles(double floats, double runs, bool transposes, const Target& target) {
  return floats / target.lanes * (transposes ? 6 : 3) + runs * kCallCycles;
}

// Winograd stages planar tensors a run of tiles at a time, so they like their runs long.
double planar_cycles(const Problem& problem, const WinogradPlan& plan, double inputs,
                     double outputs) {
  const Tiling tiling(problem, plan.tile);
  const int64_t last = tiling.count() - 1;
  const int64_t runs = 1 + last / plan.block + last / tiling.columns() -
                       last / std::lcm(plan.block, tiling.columns());
  const double gathered =
      problem.input.channel != 1 ? inputs * (plan.tile.height + kWinogradTaps - 1) : 0;
  const double scattered = real(OutputStage::staged_tensors(problem)) * outputs * plan.tile.height;
  return real(runs) * (gathered + scattered) * kStretchCycles;
}

// Reading the input and writing the output once.
double activation_traffic(const Problem& problem, const Cpu& cpu) {
  const double total =
      bytes(real(volume(problem.along_axes(&Axis::input))) * real(problem.input_channels()) +
            real(volume(problem.along_axes(&Axis::output))) * real(problem.output_channels()));
  return l2_misses(total, cpu) * reread(total, cpu);
}

}  // namespace

Cost estimate(const Problem& problem, const Panels& panels, const DirectPlan& plan, const Cpu& cpu,
              int workers) {
  const InputLayout input(problem, panels, plan);
  const Point extents = problem.along_axes(&Axis::output);
  const bool is_gemm = panels.reduction == Reduction::gemm;
  const double depth = real(volume(problem.along_axes(&Axis::taps)) * problem.group_inputs);

  int64_t blocks = 1;
  for (int axis = 0; axis < kAxes; ++axis) blocks *= ceil_div(extents[axis], plan.block[axis]);

  const double compute = direct_arithmetic(problem, panels, plan, depth, cpu.target);
  const int64_t tasks = blocks * panels.count();
  const int64_t stagings = is_gemm ? problem.groups : panels.count();
  const double block_input = input.in_place ? real(volume(input.extents) * panels[0].inputs.size())
                                            : real(input.staged_floats());
  const double block_output = real(volume(plan.block) * panels.widest());
  // Workers that share a block each read its input.
  const double block_visits =
      real(blocks * stagings + workers - std::gcd(blocks * stagings, int64_t{workers}));
  double serial = real(tasks) * kTaskCycles;
  if (!input.in_place) {
    serial += block_visits * staging_cycles(block_input,
                                            real(volume(input.extents) / input.extents[kWidth]),
                                            problem.input.channel != 1, cpu.target);
  }
  serial +=
      real(OutputStage::staged_tensors(problem) * tasks) *
      staging_cycles(block_output, real(volume(plan.block) / plan.block[kWidth]), true, cpu.target);

  const double weights = bytes(depth * real(panels.total_width()));
  const double chunks = std::min(weights, real(cpu.l2_bytes) / 4);
  const double block_bytes = bytes(2 * block_input + block_output);
  double traffic = activation_traffic(problem, cpu) + weights / cpu.memory_bandwidth;
  traffic += real(blocks - 1) * l2_misses(weights + block_bytes, cpu) * reread(weights, cpu);
  traffic += real(tasks) * l2_misses(block_bytes + chunks, cpu) * reread(bytes(block_input), cpu) *
             std::ceil(weights / real(panels.count()) / chunks);
  // Nothing hides the wait for a worker's first block.
  const double start =
      l2_misses(real(blocks) * block_bytes + weights, cpu) * reread(bytes(block_input), cpu) / 4;

  const double scratch = bytes((input.in_place ? 0 : block_input) +
                               block_output * real(1 + OutputStage::staged_tensors(problem)));
  return {in_parallel(overlapped(compute, traffic) + serial, tasks, workers) + start,
          static_cast<int64_t>(std::min(scratch, real(kHuge)))};
}

Cost estimate(const Problem& problem, const Panels& panels, const WinogradPlan& plan,
              const Cpu& cpu, int workers) {
  const Tiling tiling(problem, plan.tile);
  const PlaneLayout planes(problem, panels, plan);
  const bool fused = plan.schedule == Schedule::fused;
  const double tiles = real(tiling.count());
  const int64_t blocks = ceil_div(tiling.count(), plan.block);
  const double positions = real(plan.tile.positions());
  const double inputs = real(round_up(problem.group_inputs, panels.lanes));
  const double outputs = real(panels.total_width());

  const double compute =
      positions * over_blocks(tiling.count(), plan.block, [&](int64_t count) {
        return gemm_cycles(panels, 1, count, real(problem.group_inputs), cpu.target);
      });
  const double weights = real(transformed_weight_bytes(panels, plan.tile));
  const double block_inputs = bytes(positions * real(plan.block) * inputs);
  const double block_products = bytes(real(planes.private_floats));
  const double panel_weights = weights / real(panels.count());
  const double input_misses = l2_misses(
      fused ? block_products + weights : block_inputs + block_products + panel_weights, cpu);
  const double product_misses = fused ? l2_misses(block_products + weights / 2, cpu) : input_misses;

  const double far = far_cycles(weights / 6 + block_products + (fused ? 0 : block_inputs), cpu);
  double traffic = weights / cpu.memory_bandwidth;
  traffic += real(blocks - 1) * l2_misses(weights + block_products, cpu) * reread(weights, cpu);
  traffic += real(blocks) * input_misses * block_inputs *
             (far + (fused ? 0 : real(panels.count() - 1) / 3 / cpu.l3_bandwidth));

  // The transforms take a few cycles a vector, and wait for whatever they miss.
  const double per_vector = 0.75 * std::sqrt(positions);
  const auto transform = [&](double channels, double misses) {
    return tiles * positions * channels *
           (per_vector / real(panels.lanes) + 0.85 * misses * bytes(far));
  };
  const double activations = activation_traffic(problem, cpu);
  const double edges = (activations + planar_cycles(problem, plan, inputs, outputs)) / 2;
  const double forward =
      transform(inputs, l2_misses(fused ? block_products : block_inputs, cpu)) + edges;
  const double rest = overlapped(compute, traffic) + transform(outputs, product_misses) + edges;

  const int64_t scratch = (planes.shared_floats + planes.private_floats) * kFloatBytes;
  if (fused) return {in_parallel(forward + rest, blocks, workers), scratch};
  const int64_t parts = ceil_div(plan.block, tiling.columns());
  return {real(blocks) * (in_parallel(forward / real(blocks), parts, workers) +
                          in_parallel(rest / real(blocks), panels.count(), workers)),
          scratch};
}

}  // namespace tilefold::impl::conv

// The terms that the cost models of the convolution and of its weight gradient share. Their
// constants are the CPU's Costs, which tools/fit fits to timings.
#pragma once

#include <cmath>

#include "base/cpu.hpp"
#include "ops/conv/weights/panels.hpp"
#include "ops/conv/winograd/tile.hpp"

namespace tilefold::impl::conv {

struct Cost {
  double cycles = 0;
  int64_t scratch_bytes = 0;  // It is an estimate, for one worker.
};

constexpr double kFmaLatency = 4;

inline double real(int64_t count) { return static_cast<double>(count); }
inline double bytes(double floats) { return floats * kFloatBytes; }

// Gives the time for both. Prefetching hides the shorter of the two, and the better the shorter it
// is.
inline double overlapped(double compute, double traffic) {
  return std::sqrt(std::hypot(compute * compute, traffic * traffic));
}

// Gives the share of a working set that is gone from L2 when it is next wanted.
inline double l2_misses(double working_bytes, const Cpu& cpu) {
  return std::clamp(cpu.costs().l2_miss_slope *
                        (working_bytes / real(cpu.tuning.l2_bytes) - cpu.costs().l2_share),
                    0.0, 1.0);
}

// Gives the cycles to fetch a byte of a working set that L2 has lost.
inline double far_cycles(double working_bytes, const Cpu& cpu) {
  const double l3_misses = std::clamp(
      working_bytes / (cpu.costs().l3_share * real(cpu.tuning.l3_bytes)) - 0.9, 0.0, 1.0);
  return std::lerp(1 / cpu.costs().l3_bandwidth, 1 / cpu.costs().memory_bandwidth, l3_misses);
}

// Gives the cycles to fetch a byte of a layer's weights, of which a network has many more between
// two calls.
inline double weight_cycles(double weight_bytes, const Cpu& cpu) {
  return far_cycles(weight_bytes + (16 << 20), cpu);
}

// Gives the cycles to fetch all of an array that L2 has lost.
inline double reread(double array_bytes, const Cpu& cpu) {
  return array_bytes * far_cycles(array_bytes, cpu);
}

// The bytes of the input, and of the output or its gradient.
struct Activations {
  Activations(const Problem& problem, const Cpu& cpu)
      : input(real(volume(problem.along_axes(&Axis::input))) *
              real(problem.input_channels() * size_of(problem.input.type))),
        output(real(volume(problem.elements_of(problem.along_axes(&Axis::output)))) *
               real(problem.output_channels() * size_of(problem.tensors[0].type))),
        byte_cycles(l2_misses(input + output, cpu) * far_cycles(input + output, cpu)) {}

  double input;  // Bytes.
  double output;
  double byte_cycles;  // The cycles to fetch one of those bytes.
};

// A small problem is not worth waking every worker for.
inline int workers_worth(double cycles, int workers) {
  constexpr double kLeastCyclesEach = 8000;
  return static_cast<int>(std::clamp<double>(cycles / kLeastCyclesEach, 1, workers));
}

// Gives the time of the slowest worker, when `cycles` are split into equal tasks.
inline double in_parallel(double cycles, int64_t tasks, int workers, const Cpu& cpu) {
  if (workers == 1 || tasks == 1) return cycles;
  return cycles / real(tasks) * (real(ceil_div(tasks, workers)) + 0.1) + cpu.costs().wake +
         cpu.costs().posting * real(std::min<int64_t>(tasks, workers) - 2);
}

// Sums cycles(size) over the blocks that `total` is cut into.
template <class Cycles>
double over_blocks(int64_t total, int64_t block, const Cycles& cycles) {
  const int64_t rest = total % block;
  const int64_t whole = total / block;
  return (whole > 0 ? real(whole) * cycles(block) : 0) + (rest > 0 ? cycles(rest) : 0);
}

// Weights that come with the call are packed so many panels at a time that they stay in L2.
inline int64_t panels_in_sweep(const Problem& problem, const Panels& panels, const Cpu& cpu) {
  if (!problem.given_weights) return kHuge;
  const int64_t panel_bytes = capped_product(problem.depth(), panels.widest()) * kFloatBytes;
  return even_block(panels.count(), cpu.tuning.l2_bytes / 2 / panel_bytes);
}

// Gives the share of an axis's products whose input is no padding.
double share_inside(const Axis& axis);

// Gives the cycles of one kernel call for each panel, with its data in the cache. `depth` counts
// words.
double reduction_cycles(const Panels& panels, int64_t rows, int64_t columns, double depth,
                        const Cpu& cpu);

// Gives the cycles of a copy to or from scratch, beside the traffic that any access would cause.
inline double staging_cycles(double floats, double runs, bool transposes, const Cpu& cpu) {
  return cpu.cycles_for(floats) * (transposes ? cpu.costs().transposing : cpu.costs().staging) +
         runs * cpu.costs().call;
}

// Gives the cycles that the problem's prologue adds to a copy of so many values.
double prologue_cycles(const Problem& problem, double values, const Cpu& cpu);

// Gives the cycles of a copy between the caller's weights and their pieces, with the wait for the
// former.
inline double packing_cycles(double floats, const Cpu& cpu) {
  return cpu.cycles_for(floats) * cpu.costs().packing + reread(bytes(floats), cpu);
}

// Gives the arithmetic of Winograd's transforms for each value in the planes, in units of
// Costs::transform_point.
inline double transform_steps(const Tile& tile, const Cpu& cpu) {
  const Point points = tile.unfolded().points();
  const int64_t passes = (points[kDepth] > 1 ? points[kDepth] : 0) +
                         std::max<int64_t>(points[kHeight], 3) +
                         std::max<int64_t>(points[kWidth], 3);
  // A core that takes vectors in halves has adders beside its FMA units, which make up for most.
  const double vector_cycles = (2.0 + cpu.tuning.vector_cycles) / 3;
  return real(passes) * vector_cycles / cpu.target.lanes;
}

// Gives their cycles for each such value. They wait for whatever they miss.
inline double transform_cycles(const Tile& tile, double misses, double far, const Cpu& cpu) {
  return cpu.costs().transform_point * transform_steps(tile, cpu) +
         cpu.costs().transform_wait * misses * bytes(far);
}

}  // namespace tilefold::impl::conv

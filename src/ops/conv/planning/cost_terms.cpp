#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {

double share_inside(const Axis& axis) {
  if (!axis.is_padded()) return 1;
  const int64_t samples = std::min<int64_t>(axis.taps, 15);
  double inside = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t tap = (2 * i + 1) * axis.taps / (2 * samples);
    inside += real(axis.positions_inside({0, axis.output}, tap).size());
  }
  return inside / real(samples) / real(axis.output);
}

double reduction_cycles(const Panels& panels, int64_t rows, int64_t columns, double depth,
                        const Cpu& cpu) {
  const double one_run = over_blocks(panels.run, panels.size, [&](int64_t channels) {
    return panels.kind->cycles(panels, channels, rows, columns, depth, cpu);
  });
  return one_run * real(panels.channels / panels.run) + cpu.costs().call * real(panels.count());
}

double prologue_cycles(const Problem& problem, double values, const Cpu& cpu) {
  constexpr double kSimpleInstructions = 1;
  constexpr double kMathInstructions = 16;
  double instructions = 0;
  for (const PostOp& op : problem.prologue.post_ops) {
    instructions += is_simple(op) ? kSimpleInstructions : kMathInstructions;
  }
  return cpu.cycles_for(values) * instructions / cpu.tuning.issue_rate;
}

}  // namespace tilefold::impl::conv

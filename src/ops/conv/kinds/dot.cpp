// The dot kernel as a kind. A panel is a whole group, which has few outputs and many inputs.
#include "kernels/reduce/dot.hpp"

#include "ops/conv/kinds/setup.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {
namespace {

class DotKind final : public KernelKind {
 public:
  constexpr DotKind()
      : KernelKind({.name = "dot",
                    .has_inputs_in_lanes = true,
                    .unrolls_taps = true,
                    .adds_vectors = true}) {}

  void cut(Panels& panels, const Problem& problem, const Cpu& /*cpu*/) const override {
    panels.size = problem.group_outputs;
  }

  int64_t tile_pixels(const Panels& panels, const Cpu& cpu) const override {
    return dot_tile_pixels(cpu.target, panels.size, panels.row_taps);
  }

  int64_t staged_pitch(const Panels& panels, int64_t channels) const override {
    return unaliased_stride(round_up(channels, panels.lanes));
  }

  double cycles(const Panels& panels, int64_t channels, int64_t /*rows*/, int64_t columns,
                double depth, const Cpu& cpu) const override {
    const double loads = 1 / real(std::min<int64_t>(panels.row_taps, 3));
    const double products =
        depth / real(panels.lanes) * (real(channels) + loads) / cpu.tuning.issue_rate;
    return cpu.tuning.vector_cycles * real(columns) * (products + cpu.costs().adding_lanes);
  }

  double slowdown(const DirectSetup& setup) const override {
    return 1 + setup.straddling() + setup.crowding() / real(setup.panels.size);
  }

  int64_t prefetch_steps(const RowSetup& row) const override {
    return dot_prefetch_steps(row.cpu.target, dot_of(row));
  }

  ReduceKernel generate(const RowSetup& row, int64_t /*rows*/, const PrefetchPaces& paces,
                        const Epilogue& epilogue) const override {
    return generate_dot(row.cpu.target, dot_of(row), paces, epilogue);
  }

 private:
  static Dot dot_of(const RowSetup& row) {
    return {.columns = row.columns,
            .channels = static_cast<int>(row.channels),
            .depth = row.table.tap_depth(),
            .taps = row.taps,
            .column_stride = row.input.strides.pixel[kWidth],
            .weight_tap_stride = weight_tap_stride(row.problem, row.panels, row.channels),
            .weight_channel_stride = row.panels.group_words};
  }
};

constexpr DotKind kDotKind;

}  // namespace

const KernelKind& dot_kind() { return kDotKind; }

}  // namespace tilefold::impl::conv

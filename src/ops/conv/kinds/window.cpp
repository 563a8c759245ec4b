#include "ops/conv/kinds/window.hpp"

#include <numeric>

#include "ops/conv/kinds/setup.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {
namespace {

class WindowKind final : public KernelKind {
 public:
  constexpr WindowKind()
      : KernelKind({.name = "window",
                    .spans_groups = true,
                    .unrolls_taps = true,
                    .revisits_rows = true,
                    .prefetches_weights = false}) {}

  void cut(Panels& panels, const Problem& problem, const Cpu& /*cpu*/) const override {
    // A panel is wide, so that memory is read in order, but its weights should stay in L1.
    int64_t limit = std::max<int64_t>(256 / problem.group_inputs, 64);
    // Scratch holds a panel's weights and the input of all its taps, so many taps make it narrow.
    if (problem.given_weights) limit = std::min(limit, (1 << 16) / problem.depth());
    const int64_t unit = groups_at_once(panels) * problem.group_outputs;
    panels.size =
        std::min(panels.channels, even_block(ceil_div(panels.channels, unit), limit / unit) * unit);
    if (problem.is_int8()) panels.product = Product::s16;  // A word still holds one input.
    panels.converts_input = true;
  }

  int64_t tile_pixels(const Panels& panels, const Cpu& cpu) const override {
    return window_tile_pixels(cpu.target, panels.row_taps);
  }

  int64_t staged_pitch(const Panels& panels, int64_t channels) const override {
    return channels > panels.lanes ? round_up(channels, panels.lanes) : channels;
  }

  double cycles(const Panels& panels, int64_t channels, int64_t /*rows*/, int64_t columns,
                double depth, const Cpu& cpu) const override {
    const double vectors = real(ceil_div(channels / panels.group_outputs, groups_at_once(panels)));
    return cpu.tuning.vector_cycles * vectors * (depth + 2) * std::max(real(columns), kFmaLatency);
  }

  double slowdown(const DirectSetup& setup) const override {
    return 1 + setup.straddling() +
           setup.cpu.costs().window_miss * (setup.crowding() + misses(setup));
  }

  int64_t prefetch_steps(const RowSetup& row) const override {
    return window_prefetch_steps(row.cpu.target, window(row));
  }

  ReduceKernel generate(const RowSetup& row, int64_t /*rows*/, const PrefetchPaces& paces,
                        const Epilogue& epilogue) const override {
    return generate_window(row.cpu.target, window(row), paces, epilogue);
  }

 private:
  static int64_t groups_at_once(const Panels& panels) {
    return window_groups(panels.lanes, panels.group_inputs, panels.group_outputs);
  }

  static Window window(const RowSetup& row) {
    return window_of(row.problem, row.panels, row.input, row.taps, row.channels, row.columns);
  }

  // Gives the misses of L1 for each FMA. A window comes back to each row of the input for every row
  // of its taps, and finds it in L1 if the rows are short.
  static double misses(const DirectSetup& setup) {
    const auto& [problem, panels, scheme, input, cpu] = setup;
    const int64_t element = size_of(input.strides.type);
    const int64_t pixel_bytes =
        std::max(panels[0].inputs.size() * element,
                 std::gcd(std::abs(input.strides.pixel[kWidth]) * element, kWayBytes));
    const double rows = real(problem.axes[kHeight].taps_in_phase());
    const double footprint =
        (rows + 1) * real(input.extents[kWidth]) * real(pixel_bytes) / real(cpu.tuning.l1_bytes);
    const double kept =
        std::clamp(1.5 - footprint, 0.0, 1.0) * (1 - 1 / real(scheme.block[kHeight]));
    return (1 - kept * (1 - 1 / rows)) / real(panels.row_taps * panels.group_inputs);
  }
};

constexpr WindowKind kWindowKind;

}  // namespace

const KernelKind& window_kind() { return kWindowKind; }

Window window_of(const Problem& problem, const Panels& panels, const InputLayout& input,
                 const TapRow& row, int64_t channels, int64_t columns) {
  return {.columns = columns,
          .groups = channels / problem.group_outputs,
          .group_inputs = problem.group_inputs,
          .group_outputs = problem.group_outputs,
          .taps = row,
          .column_stride = input.strides.pixel[kWidth],
          .weight_row_stride = panels.width_of(channels),
          .weight_tap_stride = weight_tap_stride(problem, panels, channels),
          .input_type = input.strides.type,
          .product = panels.product,
          .has_offsets = input.in_place && problem.has_input_zero_points};
}

}  // namespace tilefold::impl::conv

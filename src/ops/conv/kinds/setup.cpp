#include "ops/conv/kinds/setup.hpp"

#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {

double DirectSetup::crowding() const {
  const int64_t stride = std::abs(input.output_stride(kWidth)) * size_of(input.strides.type);
  const int64_t pixels = std::min(panels.tile_pixels(cpu), scheme.rows * scheme.block[kWidth]);
  std::array<int, kWayBytes / kLineBytes> sets{};
  for (int64_t i = 0; i < pixels && stride >= kLineBytes; ++i) {
    ++sets[i * (stride % kWayBytes) % kWayBytes / kLineBytes];
  }
  const int64_t ways = std::max<int64_t>(cpu.tuning.l1_bytes / kWayBytes, 1);
  return std::clamp(std::ranges::max(sets) / real(ways) - 0.875, 0.0, 0.6);
}

double DirectSetup::straddling() const {
  return input.output_stride(kWidth) % panels.lanes != 0 ? cpu.costs().straddling : 0;
}

int64_t weight_tap_stride(const Problem& problem, const Panels& panels, int64_t channels) {
  if (panels.row_taps == 1) return 0;
  return problem.axes[kWidth].taps_apart() * panels.group_words * panels.width_of(channels);
}

}  // namespace tilefold::impl::conv

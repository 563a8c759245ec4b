#include "ops/conv/winograd/error_bound.hpp"

#include "ops/conv/weights/filter.hpp"

namespace tilefold::impl::conv {

// The median of a few filters is quick to find, and is not swayed by one that is huge or dead.
void weigh_inputs(const void* weights, const WeightLayout& layout, const Problem& problem,
                  Range inputs, float* energies) {
  constexpr int64_t kFilters = 5;
  const KernelFloatMode mode;
  for (int64_t channel = inputs.begin; channel < inputs.end;) {
    const int64_t group = channel / problem.group_inputs;
    const auto filter = [&](int64_t i) {
      const int64_t output = (2 * i + 1) * problem.group_outputs / (2 * kFilters);
      return Filter(weights, layout, problem, group * problem.group_outputs + output);
    };
    const std::array filters{filter(0), filter(1), filter(2), filter(3), filter(4)};
    for (; channel < std::min(inputs.end, (group + 1) * problem.group_inputs); ++channel) {
      const int64_t input = channel - group * problem.group_inputs;
      std::array<float, kFilters> found{};
      filters[0].for_each_tap([&](const Point& tap) {
        for (int64_t i = 0; i < kFilters; ++i) {
          const float weight = filters[i].weight(tap, input);
          found[i] += weight * weight;
        }
      });
      energies[channel] = median_magnitude(found);
    }
  }
}

// The products' energy gives the usual error, with the tile's gain. It understates the positions
// that the output transform magnifies most, but those show in the outputs' energy.
ErrorBound::ErrorBound(const Problem& problem, const Terms& terms) {
  const Tile tile = terms.tile().unfolded();
  double usual_products = 1;
  double usual_inputs = double(terms.count() * terms.phases());
  for (int i = 0; i < kAxes; ++i) {
    const WinogradMatrices& matrices = winograd_matrices(int(tile.outputs[i]), int(tile.taps[i]));
    usual_products *= product_energy(matrices);
    usual_inputs *= std::transform_reduce(matrices.input.begin(), matrices.input.end(), 0.0,
                                          std::plus(), squares);
  }
  const auto additions = double(terms.count() * problem.group_inputs + kTransformAdditions);
  const double least = additions * std::pow(kErrorOfOne / kMostPixelError, 2);
  pixel_by_products_ = float(least * std::pow(tile.rounding_gain(), 2) / usual_products);
  pixel_by_inputs_ = float(least * std::pow(tile.rounding_gain(), 2) / usual_inputs);
  pixel_by_sums_ = float(least / double(volume(tile.outputs)));
}

}  // namespace tilefold::impl::conv

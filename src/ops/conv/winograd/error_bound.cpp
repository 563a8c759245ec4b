#include "ops/conv/winograd/error_bound.hpp"

namespace tilefold::impl::conv {

// The products' energy gives the usual error, with the tile's gain. It understates the positions
// that the output transform magnifies most, but those show in the outputs' energy.
ErrorBound::ErrorBound(const Problem& problem, const Terms& terms) {
  const Tile& tile = terms.tile();
  double usual_products = 1;
  for (int i = 0; i < kAxes; ++i) {
    usual_products *= product_energy(winograd_matrices(int(tile.outputs[i]), int(tile.taps[i])));
  }
  const auto additions = double(terms.count() * problem.group_inputs + kTransformAdditions);
  const double least = additions * std::pow(kErrorOfOne / kMostPixelError, 2);
  pixel_by_products_ = float(least * std::pow(tile.rounding_gain(), 2) / usual_products);
  pixel_by_sums_ = float(least / double(volume(tile.outputs)));
}

}  // namespace tilefold::impl::conv

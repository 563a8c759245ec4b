// Judges whether Winograd has computed a tile accurately enough.
//
// Every output of a tile is a combination of the same products, so all have about the same absolute
// error, which follows the size of those products. A pixel that is small beside them has lost its
// digits, whether its sums are small or the bias cancels them. Each panel is judged by itself,
// which is stricter than judging whole pixels.
#pragma once

#include <cmath>

#include "kernels/winograd/transforms.hpp"
#include "ops/conv/winograd/terms.hpp"

namespace tilefold::impl::conv {

// The promises, as relative L2 errors, less a margin for what an estimate of the error may miss.
constexpr double kMostWholeError = 2e-5 / 1.25;
constexpr double kMostPixelError = 1e-3 / 5;

// The rounding of the transforms weighs as much as this many more additions in the sum.
constexpr int64_t kTransformAdditions = 8;

class ErrorBound {
 public:
  ErrorBound(const Problem& problem, const Terms& terms);

  // The least energy, that is the sum of squares over the panel, that an accurate pixel has.
  float least_pixel(const TileEnergies& tile) const {
    return tile.products * pixel_by_products_ + tile.sums.all * pixel_by_sums_ + kTinyEnergy;
  }

  // Whether the error of all its pixels together is small enough. It is not if a sum is not finite,
  // or is so large that its square is not.
  bool admits_whole(const TileEnergies& tile, int64_t pixels) const {
    constexpr auto kRatio = static_cast<float>(kMostPixelError / kMostWholeError);
    const float least = least_pixel(tile) * (kRatio * kRatio) * static_cast<float>(pixels);
    return std::isfinite(least) && tile.results.all >= least;
  }

 private:
  // Below this, squares underflow and tell nothing. Far below it, so do the products.
  static constexpr float kTinyEnergy = 1e-34F;

  float pixel_by_products_;
  float pixel_by_sums_;
};

}  // namespace tilefold::impl::conv

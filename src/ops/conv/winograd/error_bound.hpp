// Judges whether Winograd has computed a tile accurately enough.
//
// Every output of a tile is a combination of the same products, so all have about the same absolute
// error. It follows the size of those products, or, where they cancel across the input channels,
// the size of their factors. A pixel that is small beside that has lost its digits, whether its
// sums are small or the bias cancels them. Each panel is judged by itself, which is stricter than
// judging whole pixels. An energy is a sum of squares.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/winograd/transforms.hpp"
#include "ops/conv/winograd/terms.hpp"
#include "ops/conv/winograd/tile_notes.hpp"

namespace tilefold::impl::conv {

// The promises, as relative L2 errors, less a margin for what an estimate of the error may miss.
constexpr double kMostWholeError = 2e-5 / 1.25;
constexpr double kMostPixelError = 1e-3 / 10;

// The rounding of the transforms weighs as much as this many more additions in the sum.
constexpr int64_t kTransformAdditions = 8;

// Magnitudes are in the order of their bits, which gives NaN a place too.
template <size_t Count>
float median_magnitude(std::array<float, Count> values) {
  std::ranges::nth_element(values, values.begin() + Count / 2, {},
                           [](float value) { return std::bit_cast<uint32_t>(value) << 1; });
  return std::abs(values[Count / 2]);
}

// Writes, for each of these input channels, the energy of its weights in a typical filter.
void weigh_inputs(const void* weights, const WeightLayout& layout, const Problem& problem,
                  Range inputs, float* energies);

class ErrorBound {
 public:
  ErrorBound(const Problem& problem, const Terms& terms);

  // Gives the least energy that an accurate pixel has in a panel of so many outputs.
  float least_pixel(const TileEnergies& tile, const TileNotes& notes, int64_t outputs) const {
    const float by_factors = std::reduce(notes.energies.begin(), notes.energies.end()) *
                             static_cast<float>(outputs) * pixel_by_inputs_;
    return std::max(tile.products * pixel_by_products_, by_factors) +
           tile.sums.all * pixel_by_sums_ + kTinyEnergy;
  }

  // Whether the error of all its pixels together is small enough. It is not if a sum is not finite,
  // or is so large that its square is not.
  static bool admits_whole(const TileEnergies& tile, float least_pixel, int64_t pixels) {
    constexpr auto kRatio = static_cast<float>(kMostPixelError / kMostWholeError);
    const float least = least_pixel * (kRatio * kRatio) * static_cast<float>(pixels);
    return std::isfinite(least) && tile.results.all >= least;
  }

 private:
  // Below this, squares underflow and tell nothing. Far below it, so do the products.
  static constexpr float kTinyEnergy = 1e-34F;

  float pixel_by_products_;
  float pixel_by_inputs_;
  float pixel_by_sums_;
};

}  // namespace tilefold::impl::conv

#include "ops/conv/winograd/tile.hpp"

#include <cmath>

namespace tilefold::impl::conv {
namespace {

constexpr int64_t kMostPoints = 8;  // More would round too much.

struct AxisTile {
  int64_t outputs;
  int64_t taps;
};

// Gives an axis's choices, the smallest first. Each number of points cuts the taps in the way that
// multiplies least.
std::vector<AxisTile> axis_tiles(const Axis& axis, bool is_int8) {
  const int64_t taps = ceil_div(axis.taps, axis.stride * axis.phases);
  if (taps == 1) return {};
  if (is_int8) return {{2, 3}, {4, 3}};
  std::vector<AxisTile> tiles;
  for (const int64_t points : {4, 5, 6, 8}) {
    if (points == 5 && taps > 2) continue;  // It is there for F(4,2), which divides most images.
    AxisTile best{1, 1};
    for (int64_t length = 2; length < points && length <= taps; ++length) {
      const AxisTile tile{points + 1 - length, length};
      if (ceil_div(taps, tile.taps) * best.outputs <= ceil_div(taps, best.taps) * tile.outputs) {
        best = tile;
      }
    }
    tiles.push_back(best);
  }
  return tiles;
}

double gain_of(int64_t outputs, int64_t taps) {
  static constinit std::array<std::atomic<double>, kMostPoints * kMostPoints> known{};
  std::atomic<double>& gain = known[outputs * kMostPoints + taps];
  if (gain == 0) gain = rounding_gain(winograd_matrices(int(outputs), int(taps)));
  return gain;
}

}  // namespace

TransformShape Tile::transform(Matrix WinogradMatrices::*which, bool whole) const {
  const Tile plain = unfolded();
  TransformShape shape{.matrices = {}, .fold = fold};
  for (int i = kDepth; i < kAxes; ++i) {
    const WinogradMatrices matrices =
        winograd_matrices(int(plain.outputs[i]), int(plain.taps[i]), whole);
    shape.matrices[i - kDepth] = matrices.*which;
    shape.scale *= matrices.scale;
  }
  return shape;
}

// For the innermost one, two and three axes: all at their smallest, then one after another larger.
std::vector<Tile> tiles_for(const Problem& problem) {
  std::vector<std::pair<int, std::vector<AxisTile>>> axes;
  std::vector<Tile> tiles;
  for (int axis = kWidth; axis > kBatch; --axis) {
    std::vector<AxisTile> choices = axis_tiles(problem.axes[axis], problem.is_int8());
    if (choices.empty() || (problem.is_int8() && axes.size() == 2)) continue;
    axes.emplace_back(axis, std::move(choices));
    for (size_t growth = 0; growth <= 3 * axes.size(); ++growth) {
      Tile tile;
      for (size_t i = 0; i < axes.size(); ++i) {
        const auto& [index, sizes] = axes[i];
        const size_t size = (growth + axes.size() - 1 - i) / axes.size();
        tile.outputs[index] = sizes[std::min(size, sizes.size() - 1)].outputs;
        tile.taps[index] = sizes[std::min(size, sizes.size() - 1)].taps;
      }
      if (tile.positions() > kMostTilePositions) break;
      if (tiles.empty() || tiles.back() != tile) tiles.push_back(tile);
    }
  }
  // It covers 13 to 15 pixels with three quarters of the multiplications that the others take.
  constexpr Tile kFourByFour{{1, 1, 4, 4}, {1, 1, 3, 3}};
  if (!problem.is_int8() && axes.size() == 2 && std::ranges::count(tiles, kFourByFour) > 0) {
    tiles.push_back({{1, 1, 5, 5}, kFourByFour.taps});
  }
  return tiles;
}

// F(3,3) has 5 points and F(4,4) has 7, so these tiles have 40 and 56 positions.
std::vector<Tile> folded_tiles_for(const Problem& problem) {
  const auto taps_along = [&](int index) {
    const Axis& axis = problem.axes[index];
    return ceil_div(axis.taps, axis.stride * axis.phases);
  };
  if (problem.is_int8() || taps_along(kWidth) < 7 || taps_along(kHeight) > 1 ||
      taps_along(kDepth) > 1)
    return {};
  std::vector<Tile> tiles;
  for (const int64_t fold : {3, 4}) {
    const AxisTile outer = axis_tiles({.taps = ceil_div(taps_along(kWidth), fold)}, false).back();
    tiles.push_back({{1, 1, 1, outer.outputs * fold}, {1, 1, 1, outer.taps * fold}, fold});
  }
  return tiles;
}

double Tile::rounding_gain() const {
  const Tile plain = unfolded();
  double gain = 1;
  for (int i = 0; i < kAxes; ++i) gain *= gain_of(plain.outputs[i], plain.taps[i]);
  return gain;
}

// Stopping at about 9e-6 leaves a margin under the promised 2e-5.
int64_t most_additions(const Tile& tile) {
  constexpr double kMostError = 9e-6;
  return static_cast<int64_t>(std::pow(kMostError / (kErrorOfOne * tile.rounding_gain()), 2));
}

// Of a sum's 31 bits, an axis of 2 outputs takes one, and one of 4 three.
int64_t int8_sum_limit(const Tile& tile) {
  int64_t limit = int64_t{1} << 31;
  for (const int64_t outputs : tile.outputs) limit /= outputs == 4 ? 8 : outputs;
  return limit;
}

}  // namespace tilefold::impl::conv

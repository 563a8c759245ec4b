// A tile says which F(m, r) Winograd uses along each axis. Each tile has its own transformed
// weights.
#pragma once

#include "kernels/winograd/transforms.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

constexpr int64_t kMostTilePositions = 216;

// The relative L2 error of an f32 sum of uncorrelated terms is this times the root of their number.
constexpr double kErrorOfOne = 1.8e-8;

// F(1, 1) leaves an axis as it is.
struct Tile {
  Point outputs{1, 1, 1, 1};
  Point taps{1, 1, 1, 1};

  // A long kernel along the width alone can be folded into rows of this many taps, and the outputs
  // likewise. Output i * fold + j then reads input (i + a) * fold + (j + b) at tap a * fold + b,
  // which is a convolution in two dimensions, and multiplies far less than several terms do.
  int64_t fold = 0;

  // Gives the tile whose matrices it uses.
  Tile unfolded() const {
    if (fold == 0) return *this;
    return {{1, 1, outputs[kWidth] / fold, fold}, {1, 1, taps[kWidth] / fold, fold}};
  }

  // Gives the inputs that it reads along each axis.
  Point points() const {
    Point counts;
    for (int i = 0; i < kAxes; ++i) counts[i] = outputs[i] + taps[i] - 1;
    return counts;
  }
  int64_t positions() const { return volume(unfolded().points()); }

  // Gives the distance between its inputs along the axis of this index.
  int64_t input_step(const Axis& axis, int index) const {
    return axis.stride * (outputs[index] > 1 ? axis.dilation : 1);
  }

  // Gives the strides along each axis of planes that are this far apart.
  PlaneStrides strides(int64_t plane) const {
    const Point counts = unfolded().points();
    return {counts[kHeight] * counts[kWidth] * plane, counts[kWidth] * plane, plane};
  }

  TransformShape transform(Matrix WinogradMatrices::*which, bool whole = false) const;

  // Gives how many times larger its transforms make the relative error of a sum.
  double rounding_gain() const;

  auto operator<=>(const Tile&) const = default;  // NOLINT(modernize-use-nullptr): not a pointer
};

// Gives the tiles that are worth trying on the problem's kernel, whatever its images.
std::vector<Tile> tiles_for(const Problem& problem);

// Gives the folded ones, if the kernel is long enough. Weight gradients cannot use them.
std::vector<Tile> folded_tiles_for(const Problem& problem);

// Gives the most additions in the transformed domain that keep the promised error.
int64_t most_additions(const Tile& tile);

// int8 is exact while its sums stay below this.
int64_t int8_sum_limit(const Tile& tile);

}  // namespace tilefold::impl::conv

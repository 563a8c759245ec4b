// How a problem is cut into tiles, and how a tile with its halo lies in an array of scratch.
#pragma once

#include "ops/lrn/problem.hpp"

namespace tilefold::impl::lrn {

// A huge window makes huge tiles. A pass over more than this checks whether the call is
// interrupted.
constexpr int64_t kLongPassFloats = 1 << 20;

struct Box {
  Index begin;
  Index end;

  int64_t size(int axis) const { return end[axis] - begin[axis]; }
};

struct Tile {
  Box written;
  Box normalised;  // Where w is needed: backward, wherever a window holds a written position.
  Box read;

  // Where the first window of each sum begins, which may be outside the tensor.
  Index input_origin;
  Index terms_origin;
};

class Tiling {
 public:
  explicit Tiling(const Problem& problem);

  // No array is longer, at any batch size and in any layout.
  static int64_t most_array_floats(const Problem& problem);

  // A place counts tiles along each axis.
  Index place_of(int64_t tile) const;
  void step(Index& place) const;
  Tile tile_at(const Index& place) const;

  // The first of the tiles that the axis's ends cut as they cut this one. They cut only the first
  // and the last two, so there are four kinds at most.
  int64_t first_of_kind(int axis, int64_t tile) const {
    return tile < counts[axis] - 2 ? std::min<int64_t>(tile, 1) : tile;
  }

  Axes axes;  // Vectors run along the first.
  Index size{};
  Index counts{};
  int64_t tiles = 1;
  Index array_strides{};
  int64_t array_floats = 0;

 private:
  bool backward_;
};

}  // namespace tilefold::impl::lrn

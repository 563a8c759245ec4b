// A tiling cuts an LRN problem into tiles: boxes of elements that are small enough to stay in
// cache. It also lays out the scratch arrays that hold a tile with its halo, which is the border
// that the tile's windows reach into.
#pragma once

#include "ops/lrn/problem.hpp"

namespace tilefold::impl::lrn {

// A loop over more floats than this checks for an interruption. Only huge windows make such tiles.
constexpr int64_t kLongPassFloats = 1 << 20;

struct Box {
  Index begin;
  Index end;

  int64_t size(int axis) const { return end[axis] - begin[axis]; }
};

struct Tile {
  Box written;
  // Where the formula's w is needed. Backward, that is wherever a window holds a written element.
  Box normalised;
  Box read;

  // These are where the first window of each sum begins, which may be outside the tensor.
  Index input_origin;
  Index terms_origin;
};

class Tiling {
 public:
  explicit Tiling(const Problem& problem);

  // Gives a bound on `array_floats` that holds at any batch size and in any layout.
  static int64_t most_array_floats(const Problem& problem);

  // A place is a tile's index along each axis. `step` moves it on to the next tile.
  Index place_of(int64_t tile) const;
  void step(Index& place) const;
  Tile tile_at(const Index& place) const;

  // Tiles along an axis are of one kind if the axis's ends clip their halos alike. This gives the
  // first tile of the same kind. Only the first and the last two tiles can be clipped, so there are
  // four kinds at most.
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

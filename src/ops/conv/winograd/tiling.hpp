// Numbers Winograd's tiles of one phase row by row through the batch. With dilation d, a tile has
// every d-th output, and d such tilings are interleaved.
#pragma once

#include "ops/conv/winograd/tile.hpp"

namespace tilefold::impl::conv {

// Neighbouring tiles of one row.
struct TileRun {
  int64_t tiles;
  Point first;  // The position of its first output.
};

class Tiling {
 public:
  Tiling(const Problem& problem, const Tile& tile) : outputs_(tile.outputs) {
    for (int i = 0; i < kAxes; ++i) {
      const Axis& axis = problem.axes[i];
      steps_[i] = outputs_[i] > 1 ? std::min(axis.dilation, axis.output) : 1;
      each_[i] = ceil_div(ceil_div(axis.output, steps_[i]), outputs_[i]);
      counts_[i] = steps_[i] * each_[i];
    }
  }

  int64_t count() const { return volume(counts_); }
  int64_t columns() const { return each_[kWidth]; }  // The most tiles in a run.
  const Point& steps() const { return steps_; }      // The distance between a tile's outputs.

  TileRun first_run(Range tiles) const {
    const Point place = unravel(tiles.begin, counts_);
    TileRun run{};
    int64_t before = 0;
    for (int i = 0; i < kAxes; ++i) {
      const int64_t tiling = steps_[i] == 1 ? 0 : place[i] / each_[i];
      before = place[i] - tiling * each_[i];
      run.first[i] = tiling + before * outputs_[i] * steps_[i];
    }
    run.tiles = std::min(tiles.size(), columns() - before);
    return run;
  }

  template <class Visit>
  void for_each_run(Range tiles, const Visit& visit) const {
    while (tiles.size() > 0) {
      const TileRun run = first_run(tiles);
      visit(run);
      tiles.begin += run.tiles;
    }
  }

 private:
  Point outputs_;
  Point steps_{};
  Point each_{};  // Tiles in each of the interleaved tilings.
  Point counts_{};
};

}  // namespace tilefold::impl::conv

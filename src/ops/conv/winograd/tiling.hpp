// Winograd's tiles, numbered row by row through the batch, and the planes that hold them.
#pragma once

#include "ops/conv/panels.hpp"
#include "ops/conv/plan.hpp"

namespace tilefold::impl::conv {

// Neighbouring tiles of one row.
struct TileRun {
  int64_t tiles;
  Box box;  // Their outputs, cut at the image's edges.
};

class Tiling {
 public:
  Tiling(const Problem& problem, Tile tile)
      : tile_(tile),
        extents_(problem.along_axes(&Axis::output)),
        rows_(ceil_div(extents_[kHeight], tile.height)),
        columns_(ceil_div(extents_[kWidth], tile.width)) {}

  int64_t count() const { return extents_[kBatch] * rows_ * columns_; }
  int64_t columns() const { return columns_; }

  template <class Visit>
  void for_each_run(Range tiles, const Visit& visit) const {
    for (int64_t first = tiles.begin; first < tiles.end;) {
      const int64_t row = first / columns_;
      const int64_t column = first % columns_;
      const int64_t count = std::min(tiles.end - first, columns_ - column);
      const Range width{column * tile_.width,
                        std::min(extents_[kWidth], (column + count) * tile_.width)};
      visit(TileRun{count,
                    {Range{row / rows_, row / rows_ + 1}, Range{0, 1},
                     nth_block(extents_[kHeight], tile_.height, row % rows_), width}});
      first += count;
    }
  }

 private:
  Tile tile_;
  Point extents_;
  int64_t rows_;
  int64_t columns_;
};

// A block's transformed inputs and products, each stored [position][tile][channel]. In words.
//
// The fused schedule keeps both in one array, the inputs one plane further on: the products of a
// position overwrite the inputs of the position before, which are spent and still in the cache.
// Where weights are streamed, the inputs have planes of their own for each `depth` channels.
struct PlaneLayout {
  PlaneLayout(const Problem& problem, const Panels& panels, const WinogradPlan& plan)
      : depth(std::min(plan.depth, problem.group_inputs)), positions(plan.tile.positions()) {
    const bool fused = plan.schedule == Schedule::fused;
    input_row = unaliased_stride(round_up(depth, panels.lanes) / panels.for_winograd().in_word);
    if (fused) all_products = unaliased_stride(panels.total_width());
    input_plane = spread_stride(plan.block * input_row);
    product_plane = spread_stride(plan.block * product_row(panels.widest()));
    if (fused) input_plane = product_plane = std::max(input_plane, product_plane);
    shared_floats = fused ? 0 : input_offset(round_up(problem.group_inputs, depth));
    private_floats = (positions + (fused ? 1 : 0)) * product_plane;
  }

  int64_t input_offset(int64_t channel) const { return channel / depth * positions * input_plane; }
  int64_t product_row(int64_t panel_width) const { return all_products.value_or(panel_width); }

  int64_t depth;
  int64_t positions;
  int64_t input_row;
  std::optional<int64_t> all_products;  // Of one tile, if it has those of all panels.
  int64_t input_plane;
  int64_t product_plane;
  int64_t shared_floats;
  int64_t private_floats;
};

}  // namespace tilefold::impl::conv

// A scheme is the planner's choices for one problem, as plain data: the algorithm, the blocks and
// the schedule. Only the algorithm and Winograd's tile affect the results' bits.
#pragma once

#include <variant>

#include "ops/conv/winograd/tile.hpp"

namespace tilefold::impl::conv {

// Kernels unroll a row of taps up to this long.
constexpr int64_t kMostUnrolledTaps = 32;

// Gives a block of about this many pixels: whole rows if they fit, then whole planes, and so on.
// Part of a row is whole register tiles.
inline Point block_of_about(int64_t pixels, const Point& extents, int64_t tile_pixels) {
  Point block;
  for (int axis = kWidth; axis >= 0; --axis) {
    block[axis] = even_block(extents[axis], pixels);
    pixels /= extents[axis];
  }
  if (block[kWidth] > tile_pixels) {
    block[kWidth] = std::min(extents[kWidth], round_up(block[kWidth], tile_pixels));
  }
  return block;
}

// Gives the blocks of a row that may differ from all others, in size or in the padding that they
// meet.
inline std::vector<Range> unlike_blocks(int64_t columns, int64_t block) {
  const int64_t count = ceil_div(columns, block);
  std::vector<Range> blocks;
  for (int64_t i = 0; i < count; i = i == 1 ? std::max<int64_t>(2, count - 2) : i + 1) {
    blocks.push_back(nth_block(columns, block, i));
  }
  return blocks;
}

// Its extents are in the axes of with_long_rows(problem). A task is one block and one panel.
struct DirectScheme {
  Point block{1, 1, 1, 1};

  // Short rows share a register tile, this many along this axis. They divide the block's extent
  // there, unless the block spans the whole axis.
  int64_t rows = 1;
  int row_axis = kHeight;

  // Weights that come with the call are packed this many panels at a time, which then sweep over
  // all blocks.
  int64_t panels = kHuge;

  // Kernels leave out the taps that fall on padding along the width. See can_skip_columns.
  bool skips_columns = false;

  // It stages even an input that could be read in place, whose pixels would crowd L1 or straddle
  // its lines.
  bool always_stages = false;

  // The kernel walks from pixel to pixel, as a weight gradient's does, and so needs all of L1's
  // sets.
  bool walks_pixels = false;

  Point tile() const {
    Point extents = kEveryRow;
    extents[row_axis] = rows;
    return extents;
  }
  bool operator==(const DirectScheme&) const = default;
};

enum class Schedule {
  fused,   // A task takes its own block of tiles through all three stages.
  staged,  // All workers transform one block, and then each takes some of the output channels.
  spread,  // All workers share each stage of one block. They multiply by position, for many cores.
};

struct WinogradScheme {
  Tile tile;
  Schedule schedule = Schedule::fused;
  int64_t block = 1;  // The tiles in a block.

  // Weights that are not kept transformed are transformed as a call starts. But the staged schedule
  // can stream them: transform this many inputs of a panel just before it needs them.
  int64_t depth = kHuge;

  // If the schedule is spread, a task multiplies so many tiles and panels at one position.
  int64_t portion = kHuge;
  int64_t panels = 1;

  bool streams_weights() const { return depth < kHuge; }
  bool operator==(const WinogradScheme&) const = default;
};

// A depthwise layer with a small window has kernels of its own. A task is a block of their register
// tiles, in the axes of with_long_rows(problem), by some channels.
struct DepthwiseScheme {
  bool is_planar = false;  // Pixels are in the lanes, and not channels.
  Point block{1, 1, 1, 1};
  int64_t channels = 1;  // They are whole panels, unless it is planar.
};

struct Scheme {
  std::variant<DirectScheme, WinogradScheme, DepthwiseScheme> method;
  int workers = 1;
  double cycles = 0;  // The cost model's estimate.

  const WinogradScheme* winograd() const { return std::get_if<WinogradScheme>(&method); }
};

}  // namespace tilefold::impl::conv

// How the reduce-then-map plan sees its two tensors. The reduced axes give the columns, one of the
// other axes gives the rows, and the rest are loops around those. The rows are cut into bands, each
// of which goes through all the rounds before the next begins.
#pragma once

#include <vector>

#include "ops/core/flat_axes.hpp"
#include "ops/core/reduce_map/kernels.hpp"
#include "ops/core/strides.hpp"

namespace tilefold::impl::reduce_map {

// A row is cut into segments of this many columns. That fixes the order of its sums.
constexpr int64_t kSegment = 2048;

// Where the rows and the columns of the input or the output lie.
struct Side {
  FlatAxes columns;
  Grid grid;  // It holds within a run of the columns.
  int64_t block = 1;

  // To staging, one of the two axes is the channels and the other a row of pixels. In a tensor with
  // blocks, the channels are the tensor's own.
  bool rows_are_channels = false;

  // Gives the strides with which staging reads or writes this tensor, or a band of it in scratch.
  Strides strides() const { return strides_for(grid, block); }
  Strides strides_for(const Grid& other, int64_t its_block = 1) const;

  // Gives the bytes from the first element to this one.
  int64_t bytes_to(int64_t row, int64_t column) const;

  bool is_contiguous_along(LaneAxis lanes) const {
    return block == 1 && (lanes == LaneAxis::columns ? grid.column : grid.row) == 1;
  }

  // Whether kernels can read or write it in place.
  bool suits(LaneAxis lanes) const { return is_contiguous_along(lanes) && columns.is_one_run(); }
};

struct Band {
  int64_t input = 0;  // The bytes to the start of row 0, which may be in an earlier band.
  int64_t output = 0;
  Range rows{};
};

class Bands {
 public:
  // The tensors have elements. The output has the input's shape, or one value for each row.
  Bands(const Tensor& input_tensor, const Tensor& output_tensor, AxisSet axes, bool only_reduces,
        const Target& target);

  int64_t count() const { return count_; }
  Band operator[](int64_t index) const;

  int64_t segments() const { return ceil_div(columns, kSegment); }

  Side input;
  Side output;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t band_rows = 1;  // The last band may have fewer.
  LaneAxis lane_axis{};
  int strands = 1;

  // Whether a band is small enough for one worker to keep all its values in a buffer.
  bool fits_cache = true;

 private:
  // An axis, or several that act as one, with its strides in elements.
  struct Loop {
    int64_t extent = 1;
    int64_t input = 0;
    int64_t output = 0;
    bool is_over_bands = false;
  };

  int64_t distance(const Loop& loop) const;
  static std::vector<Loop> merged(std::vector<Loop> loops);
  Loop take_rows(std::vector<Loop>& loops) const;
  void choose_lanes(const Target& target);
  void choose_band_rows(const Target& target);

  bool only_reduces_;
  std::vector<Loop> loops_;  // The innermost comes first.
  int64_t count_ = 1;
};

}  // namespace tilefold::impl::reduce_map

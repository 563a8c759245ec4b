#include "ops/core/reduce_map/bands.hpp"

#include <algorithm>
#include <cstdlib>

#include "ops/core/merge_axes.hpp"

namespace tilefold::impl::reduce_map {

Strides Side::strides_for(const Grid& other, int64_t its_block) const {
  return {.pixel = {0, 0, 0, rows_are_channels ? other.column : other.row},
          .channel = rows_are_channels ? other.row : other.column,
          .type = other.type,
          .block = its_block};
}

int64_t Side::bytes_to(int64_t row, int64_t column) const {
  const int64_t to_row = rows_are_channels ? strides().offset({}, row) : row * grid.row;
  return (to_row + columns.offset(column)) * size_of(grid.type);
}

Bands::Bands(const Tensor& input_tensor, const Tensor& output_tensor, AxisSet axes,
             bool only_reduces, const Target& target)
    : only_reduces_(only_reduces) {
  const auto loop_of = [&](int i) {
    return Loop{input_tensor.shape[i], input_tensor.strides[i], output_tensor.strides[i]};
  };
  // Only staging can step through blocks, so blocked channels must be the columns or the rows.
  const bool has_blocked_rows = !axes[1] && (input_tensor.block > 1 || output_tensor.block > 1);
  for (int i = 0; i < input_tensor.shape.rank; ++i) {
    if (!axes[i] && !(i == 1 && has_blocked_rows)) loops_.push_back(loop_of(i));
  }
  loops_ = merged(loops_);
  const Loop row_loop = has_blocked_rows ? loop_of(1) : take_rows(loops_);
  rows = row_loop.extent;

  const auto side_of = [&](const Tensor& tensor, int64_t row_stride) {
    const FlatAxes flat(tensor, axes);
    Side side{
        flat, {row_stride, flat.stride(), tensor.type}, axes[1] ? flat.block() : tensor.block};
    // Staging takes any number of pixels, as the parts of runs need.
    side.rows_are_channels =
        side.block > 1 ? has_blocked_rows
                       : !flat.is_one_run() || (side.grid.row == 1 && side.grid.column != 1);
    return side;
  };
  input = side_of(input_tensor, row_loop.input);
  output = side_of(output_tensor, row_loop.output);
  if (only_reduces) output.rows_are_channels = true;
  columns = input.columns.count();
  choose_lanes(target);
  choose_band_rows(target);

  loops_.push_back(
      {ceil_div(rows, band_rows), row_loop.input * band_rows, row_loop.output * band_rows, true});
  std::ranges::stable_sort(loops_, {}, [&](const Loop& loop) { return distance(loop); });
  for (const Loop& loop : loops_) count_ *= loop.extent;
}

Band Bands::operator[](int64_t index) const {
  Band band;
  for (const Loop& loop : loops_) {
    const int64_t outer = quotient(index, loop.extent);
    const int64_t step = index - outer * loop.extent;
    if (loop.is_over_bands) {
      band.rows = nth_block(rows, band_rows, step);
    } else {
      band.input += step * loop.input * size_of(input.grid.type);
      band.output += step * loop.output * size_of(output.grid.type);
    }
    index = outer;
  }
  return band;
}

// This is the shorter of the loop's steps. An input that is repeated along it does not count, and
// neither does an output of statistics.
int64_t Bands::distance(const Loop& loop) const {
  return std::min(loop.input == 0 ? kHuge : std::abs(loop.input),
                  only_reduces_ ? kHuge : std::abs(loop.output));
}

std::vector<Bands::Loop> Bands::merged(std::vector<Loop> loops) {
  std::ranges::stable_sort(loops, {}, [](const Loop& loop) { return std::abs(loop.output); });
  return merge_axes(loops, [](const Loop& inner, const Loop& outer) {
    return inner.input * inner.extent == outer.input && inner.output * inner.extent == outer.output;
  });
}

// The rows should be neighbours in memory. But tiny bands would spend their time on calls, and then
// the longest axis is better.
Bands::Loop Bands::take_rows(std::vector<Loop>& loops) const {
  constexpr int64_t kTinyBand = 64;
  if (loops.empty()) return {};
  auto chosen =
      std::ranges::min_element(loops, {}, [&](const Loop& loop) { return distance(loop); });
  if (chosen->extent * columns < kTinyBand) {
    chosen = std::ranges::max_element(loops, {}, &Loop::extent);
  }
  const Loop loop = *chosen;
  loops.erase(chosen);
  return loop;
}

// Short rows would leave vectors half empty and spend their time on folding lanes, so they always
// lie across the lanes, and need only one strand. Longer rows go the way that needs less staging.
void Bands::choose_lanes(const Target& target) {
  constexpr int64_t kLeastLongRow = 24;
  const auto suited = [&](LaneAxis lanes) {
    return int{input.is_contiguous_along(lanes)} +
           int{!only_reduces_ && output.is_contiguous_along(lanes)};
  };
  const bool is_short = columns < kLeastLongRow;
  const bool rows_suit = rows >= target.lanes && suited(LaneAxis::rows) > suited(LaneAxis::columns);
  lane_axis = is_short || rows_suit ? LaneAxis::rows : LaneAxis::columns;
  strands = is_short ? 1 : target.lanes;
}

// A band should fit in L1. But where a tensor's rows are neighbours, it needs enough of them to use
// whole cache lines. A band that is read once and in place needs no cache, and takes longer runs.
void Bands::choose_band_rows(const Target& target) {
  constexpr int64_t kBandValues = 4096;
  constexpr int64_t kMostKeptValues = 1 << 18;
  const int64_t run = only_reduces_ && input.suits(lane_axis) ? 512 : 64;
  const auto is_across = [](const Side& side) {
    return side.block > 1 ? side.rows_are_channels
                          : std::abs(side.grid.row) < std::abs(side.grid.column);
  };
  const int64_t least = is_across(input) || (!only_reduces_ && is_across(output)) ? run : 1;
  band_rows = even_block(rows, std::max(least, kBandValues / columns));
  if (band_rows > target.lanes) band_rows = std::min(rows, round_up(band_rows, kLineFloats));
  fits_cache = band_rows * columns <= kMostKeptValues;
}

}  // namespace tilefold::impl::reduce_map

#include "ops/core/reduce_map/bands.hpp"

#include <algorithm>
#include <cstdlib>

namespace tilefold::impl::reduce_map {

Strides Side::strides_for(const Grid& other, int64_t its_block) const {
  return {.pixel = {0, 0, 0, rows_are_channels ? other.column : other.row},
          .channel = rows_are_channels ? other.row : other.column,
          .type = other.type,
          .block = its_block};
}

int64_t Side::bytes_to(int64_t row, int64_t column) const {
  const int64_t elements = block == 1          ? row * grid.row + column * grid.column
                           : rows_are_channels ? strides().offset({0, 0, 0, column}, row)
                                               : strides().offset({0, 0, 0, row}, column);
  return elements * size_of(grid.type);
}

Bands::Bands(const Tensor& input_tensor, const Tensor& output_tensor, int axis,
             const Target& target)
    : columns(input_tensor.shape[axis]) {
  const auto loop_of = [&](int i) {
    return Loop{input_tensor.shape[i], input_tensor.strides[i], output_tensor.strides[i]};
  };
  // Only staging can step through blocks, so blocked channels must be the columns or the rows.
  const bool has_blocked_rows = axis != 1 && (input_tensor.block > 1 || output_tensor.block > 1);
  for (int i = 0; i < input_tensor.shape.rank; ++i) {
    if (i != axis && !(i == 1 && has_blocked_rows)) loops_.push_back(loop_of(i));
  }
  loops_ = merged(loops_);
  const Loop row_loop = has_blocked_rows ? loop_of(1) : take_rows(loops_);
  rows = row_loop.extent;

  const auto side_of = [&](const Tensor& tensor, int64_t row_stride) {
    Side side{{row_stride, tensor.strides[axis], tensor.type}, tensor.block};
    side.rows_are_channels =
        tensor.block > 1 ? has_blocked_rows : side.grid.row == 1 && side.grid.column != 1;
    return side;
  };
  input = side_of(input_tensor, row_loop.input);
  output = side_of(output_tensor, row_loop.output);
  choose_lanes(target);
  choose_band_rows(target);

  loops_.push_back(
      {ceil_div(rows, band_rows), row_loop.input * band_rows, row_loop.output * band_rows, true});
  std::ranges::stable_sort(loops_, {}, distance);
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

// This is the shorter of the loop's steps. An input that is repeated along it does not count.
int64_t Bands::distance(const Loop& loop) {
  return std::min(loop.input == 0 ? kHuge : std::abs(loop.input), std::abs(loop.output));
}

std::vector<Bands::Loop> Bands::merged(std::vector<Loop> loops) {
  std::erase_if(loops, [](const Loop& loop) { return loop.extent == 1; });
  std::ranges::stable_sort(loops, {}, [](const Loop& loop) { return std::abs(loop.output); });
  std::vector<Loop> result;
  for (const Loop& loop : loops) {
    Loop* const inner = result.empty() ? nullptr : &result.back();
    if (inner != nullptr && inner->input * inner->extent == loop.input &&
        inner->output * inner->extent == loop.output) {
      inner->extent *= loop.extent;
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

// The rows should be neighbours in memory. But tiny bands would spend their time on calls, and then
// the longest axis is better.
Bands::Loop Bands::take_rows(std::vector<Loop>& loops) const {
  constexpr int64_t kTinyBand = 64;
  if (loops.empty()) return {};
  auto chosen = std::ranges::min_element(loops, {}, distance);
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
    return int{input.suits(lanes)} + int{output.suits(lanes)};
  };
  const bool is_short = columns < kLeastLongRow;
  const bool rows_suit = rows >= target.lanes && suited(LaneAxis::rows) > suited(LaneAxis::columns);
  lane_axis = is_short || rows_suit ? LaneAxis::rows : LaneAxis::columns;
  strands = is_short ? 1 : target.lanes;
}

// A band should fit in L1. But where a tensor's rows are neighbours, it needs enough of them to use
// whole cache lines.
void Bands::choose_band_rows(const Target& target) {
  constexpr int64_t kBandValues = 4096;
  constexpr int64_t kMostKeptValues = 1 << 18;
  constexpr int64_t kLeastRun = 64;
  const auto is_across = [](const Side& side) {
    return side.block > 1 ? side.rows_are_channels
                          : std::abs(side.grid.row) < std::abs(side.grid.column);
  };
  const int64_t least = is_across(input) || is_across(output) ? kLeastRun : 1;
  band_rows = even_block(rows, std::max(least, kBandValues / columns));
  if (band_rows > target.lanes) band_rows = std::min(rows, round_up(band_rows, kLineFloats));
  fits_cache = band_rows * columns <= kMostKeptValues;
}

}  // namespace tilefold::impl::reduce_map

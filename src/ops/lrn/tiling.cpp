#include "ops/lrn/tiling.hpp"

#include <algorithm>

namespace tilefold::impl::lrn {
namespace {

// Gives a tile's least size along an axis. A shorter tile would spend too much on its halo.
int64_t least_size(const Axis& axis) {
  return std::clamp<int64_t>(4 * axis.halo(), 1, axis.extent);
}

int64_t padded(const Axis& axis, int64_t size, bool backward) {
  return std::min(axis.extent, size + (backward ? axis.halo() : 0)) + axis.halo();
}

int64_t least_volume(const Problem& problem) {
  int64_t volume = 1;
  for (const Axis& axis : problem.axes) volume *= padded(axis, least_size(axis), problem.backward);
  return volume;
}

// Gives the most floats that a tile may have with its halo. Its arrays stay in L1 if the window
// allows that, and else in L2 with room for a few vectors along an axis that has no window.
int64_t capacity(const Problem& problem) {
  constexpr int64_t kInL1 = 2 << 10;
  constexpr int64_t kInL2 = 64 << 10;
  const int64_t least = least_volume(problem);
  return std::max(least, std::clamp(least * 2 * kLineFloats, kInL1, kInL2));
}

// Chooses a tile's size on each axis. The inner axes get their share of the capacity first.
Index choose_size(const Problem& problem) {
  Index size{};
  int64_t volume = least_volume(problem);
  for (int i = 0; i < kMaxRank; ++i) {
    const Axis& axis = problem.axes[i];
    volume /= padded(axis, least_size(axis), problem.backward);
    const int64_t room = capacity(problem) / volume;
    size[i] = axis.extent;
    // A tile that stays within one block of channels can be read and written without a copy.
    if (i == 0 && axis.halo() == 0 && axis.blocks[kResult] > 1) size[i] = axis.blocks[kResult];
    if (padded(axis, size[i], problem.backward) > room) {
      size[i] = room - (problem.backward ? 2 : 1) * axis.halo();
      if (i == 0 && size[i] > kLineFloats) size[i] -= size[i] % kLineFloats;
      size[i] = std::max(size[i], least_size(axis));
    }
    volume *= padded(axis, size[i], problem.backward);
  }
  return size;
}

}  // namespace

Tiling::Tiling(const Problem& problem)
    : axes(problem.axes), size(choose_size(problem)), backward_(problem.backward) {
  if (size[0] < kShortestRow) {
    const auto longest = std::ranges::max_element(size) - size.begin();
    std::rotate(axes.begin(), axes.begin() + longest, axes.begin() + longest + 1);
    std::rotate(size.begin(), size.begin() + longest, size.begin() + longest + 1);
  }
  int64_t stride = 1;
  for (int i = 0; i < kMaxRank; ++i) {
    counts[i] = ceil_div(axes[i].extent, size[i]);
    tiles *= counts[i];
    array_strides[i] = stride;
    stride *= padded(axes[i], size[i], backward_);
    if (i == 0 && stride > 2 * kLineFloats) stride = round_up(stride, kLineFloats);
  }
  array_floats = round_up(stride, kLineFloats);
}

// Rounding its rows up to whole cache lines adds less than half to an array.
int64_t Tiling::most_array_floats(const Problem& problem) {
  return round_up(capacity(problem) * 3 / 2, kLineFloats);
}

Index Tiling::place_of(int64_t tile) const {
  Index place{};
  for (int i = 0; tile > 0; tile /= counts[i++]) place[i] = tile % counts[i];
  return place;
}

void Tiling::step(Index& place) const {
  for (int i = 0; i < kMaxRank && ++place[i] == counts[i]; ++i) place[i] = 0;
}

Tile Tiling::tile_at(const Index& place) const {
  Tile tile;
  for (int i = 0; i < kMaxRank; ++i) {
    const Axis& axis = axes[i];
    Range range = nth_block(axis.extent, size[i], place[i]);
    const auto widen_into = [&](Box& box, int64_t before, int64_t after) {
      box.begin[i] = range.begin = std::max<int64_t>(range.begin - before, 0);
      box.end[i] = range.end = std::min(range.end + after, axis.extent);
    };
    widen_into(tile.written, 0, 0);
    widen_into(tile.normalised, backward_ ? axis.after : 0, backward_ ? axis.before : 0);
    widen_into(tile.read, axis.before, axis.after);
    tile.input_origin[i] = tile.normalised.begin[i] - axis.before;
    tile.terms_origin[i] = tile.written.begin[i] - axis.after;
  }
  return tile;
}

}  // namespace tilefold::impl::lrn

#include "ops/reorder/part.hpp"

#include <algorithm>
#include <cstdlib>

#include "ops/core/merge_axes.hpp"

namespace tilefold::impl::reorder {
namespace {

constexpr int kChannels = 0;
constexpr int kPixels = 1;
constexpr int kRows = 2;

int64_t distance_read(const Axis& axis) {
  return axis.stride.from == 0 ? kHuge : std::abs(axis.stride.from);
}
int64_t distance_written(const Axis& axis) { return std::abs(axis.stride.to); }

// Sorts the axes with the output's innermost first, and merges neighbours that can act as one.
std::vector<Axis> merged(std::vector<Axis> axes) {
  std::ranges::sort(axes, {}, distance_written);
  return merge_axes(axes, [](const Axis& inner, const Axis& outer) {
    return inner.stride * inner.extent == outer.stride;
  });
}

// Whether a transposition's inner loop should run along the output's contiguous axis. It usually
// takes the longer axis. But stores that straddle cache lines should follow one another, so that
// each line is finished at once.
bool follows_output(const Axis& written, const Axis& read) {
  constexpr int64_t kLongRun = 48;
  const bool straddles = read.stride.to % jit::kMaxLanes != 0;
  return written.extent > read.extent || (straddles && written.extent >= kLongRun);
}

// Orders the axes so that a Copier's three come first. They include the innermost axes of both
// tensors, so that a tile uses whole cache lines of each.
std::vector<Axis> arranged(const Box& box) {
  const bool padded = box.padding > 0;
  std::vector<Axis> rest = merged({box.axes.begin() + (padded ? 1 : 0), box.axes.end()});
  std::vector<Axis> axes;
  const auto take_nearest = [&](int64_t (*distance)(const Axis&)) {
    const auto nearest = std::ranges::min_element(rest, {}, distance);
    axes.push_back(nearest == rest.end() ? Axis{} : *nearest);
    if (nearest != rest.end()) rest.erase(nearest);
  };
  if (padded) {
    axes.push_back(box.axes[0]);
  } else {
    take_nearest(distance_written);
  }
  const bool contiguous = axes[kChannels].stride.from == 1;
  take_nearest(contiguous ? distance_written : distance_read);
  take_nearest(contiguous ? distance_read : distance_written);
  const bool transposes = axes[kChannels].stride.to == 1 && axes[kPixels].stride.from == 1;
  if (transposes && !contiguous && !padded && follows_output(axes[kChannels], axes[kPixels])) {
    std::swap(axes[kChannels], axes[kPixels]);  // The kernel's inner loop is over pixels.
  }
  axes.insert(axes.end(), rest.begin(), rest.end());
  return axes;
}

void choose_tiles(std::vector<Axis>& axes, int64_t element_bytes) {
  constexpr int64_t kTileBytes = 128 << 10;
  constexpr int64_t kMostTransposed = 512;
  const auto cut = [](Axis& axis, int64_t most) {
    // The extent is rounded up to whole cache lines in every type, unless `most` is far too small.
    const int64_t even = even_block(axis.extent, most);
    axis.tile = std::min(axis.extent, most >= kLineBytes ? round_up(even, kLineBytes) : even);
    return axis.tile;
  };
  const bool contiguous = axes[kChannels].stride.from == 1 && axes[kChannels].stride.to == 1;
  const bool is_alone = axes[kPixels].extent == 1;
  int64_t room = kTileBytes / element_bytes;
  room /= cut(axes[kChannels], contiguous || is_alone ? room : kMostTransposed);
  room /= cut(axes[kPixels], room);
  cut(axes[kRows], room);
}

}  // namespace

std::vector<Box> with_long_runs(const Box& box) {
  Box runs{merged(box.axes), box.start};
  if (runs.axes.size() < 2) return {box};
  const Axis run = runs.axes[0];
  const Axis next = runs.axes[1];
  if (run.extent > kMostShortRun || next.extent < kJoinedRuns || run.stride != Offsets{1, 1, 1} ||
      next.stride != Offsets{run.extent, run.extent, 0}) {
    return {box};
  }
  Box rest = runs;
  runs.axes[0].extent *= kJoinedRuns;
  runs.axes[1] = {next.extent / kJoinedRuns, next.stride * kJoinedRuns};
  rest.axes[1].extent %= kJoinedRuns;
  rest.start = rest.start + next.stride * (next.extent - rest.axes[1].extent);
  if (rest.axes[1].extent == 0) return {runs};
  return {runs, rest};
}

Part::Part(const Target& target, const Box& box, Type from, Type to, Rescaling rescaling)
    : axes_(arranged(box)), start_(box.start), from_size_(size_of(from)), to_size_(size_of(to)) {
  choose_tiles(axes_, std::max(from_size_, to_size_));
  for (const Axis& axis : axes_) tiles_ *= ceil_div(axis.extent, axis.tile);

  const auto strides = [&](int64_t Offsets::*tensor, Type type) {
    return RunStrides{axes_[kPixels].stride.*tensor, axes_[kChannels].stride.*tensor,
                      axes_[kRows].stride.*tensor, type};
  };
  rescaling.strides = strides(&Offsets::table, Type::f32);
  const auto make_copier = [&](int64_t channels) {
    RunStrides source = strides(&Offsets::from, from);
    RunStrides result = strides(&Offsets::to, to);
    if (axes_[kPixels].extent == 1) source.pixel = result.pixel = channels;  // As if dense.
    return Copier(target, channels, source, result, axes_[kPixels].tile, Conversion::value,
                  rescaling, box.padding);
  };
  copiers_.cover(axes_[kChannels].extent, axes_[kChannels].tile, make_copier);
}

void Part::copy(int64_t tile, const void* from, void* to, const float* table) const {
  Offsets at = start_;
  std::array<int64_t, kRows + 1> size{};
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    const int64_t count = ceil_div(axis.extent, axis.tile);
    const int64_t outer = quotient(tile, count);
    const Range range = nth_block(axis.extent, axis.tile, tile - outer * count);
    at = at + axis.stride * range.begin;
    if (i < size.size()) size[i] = range.size();
    tile = outer;
  }
  const Copier& copier = copiers_[size[kChannels]];
  copier(moved(from, at.from * from_size_), moved(to, at.to * to_size_), size[kPixels], size[kRows],
         0, table + at.table);
}

}  // namespace tilefold::impl::reorder

// A part copies one box of a reorder's elements, which has a plain stride on each axis. It cuts the
// box into tiles, each of which is one call of a Copier.
#pragma once

#include <vector>

#include "kernels/common/copy.hpp"
#include "ops/core/by_size.hpp"

namespace tilefold::impl::reorder {

// A distance in elements of the input, of the output and of the rescaling's table.
struct Offsets {
  int64_t from = 0;
  int64_t to = 0;
  int64_t table = 0;

  Offsets operator*(int64_t count) const { return {from * count, to * count, table * count}; }
  Offsets operator+(Offsets b) const { return {from + b.from, to + b.to, table + b.table}; }
  bool operator==(const Offsets&) const = default;
};

struct Axis {
  int64_t extent = 1;
  Offsets stride{};
  int64_t tile = 1;  // A tile's extent, which the part chooses.
};

struct Box {
  std::vector<Axis> axes;
  Offsets start;
  int64_t padding = 0;  // Zeros that follow the first axis in the output.
};

// A few channels with scales of their own, such as an image's three colours, would leave vectors
// nearly empty. So for up to kMostShortRun channels the table is repeated, and this function takes
// kJoinedRuns pixels as one. Leftover pixels get a second box. The box must have no padding.
constexpr int64_t kMostShortRun = 7;
constexpr int64_t kJoinedRuns = 16;
std::vector<Box> with_long_runs(const Box& box);

class Part {
 public:
  Part(const Target& target, const Box& box, Type from, Type to, Rescaling rescaling);

  int64_t tiles() const { return tiles_; }
  void copy(int64_t tile, const void* from, void* to, const float* table) const;

 private:
  std::vector<Axis> axes_;  // The copiers' channels, pixels and rows, and then the others.
  Offsets start_;
  int64_t from_size_;
  int64_t to_size_;
  int64_t tiles_ = 1;
  BySize<Copier> copiers_;  // By the channels in a tile.
};

}  // namespace tilefold::impl::reorder

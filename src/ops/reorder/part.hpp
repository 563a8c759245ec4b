// A box of elements with a stride on each axis, cut into tiles that are each one call of a Copier.
#pragma once

#include <vector>

#include "kernels/common/copy.hpp"

namespace tilefold::impl::reorder {

// In elements of the input, the output and the rescaling's table.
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
  int64_t tile = 1;  // A part's own choice.
};

struct Box {
  std::vector<Axis> axes;
  Offsets start;
  int64_t padding = 0;  // Zeros that follow the first axis in the output.
};

// A few channels with terms of their own, as an image has, would leave vectors nearly empty. So a
// table of so few is repeated, and several pixels are taken as one. The box has no padding.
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
  std::vector<Copier> copiers_;  // For whole tiles of channels, and last for the last.
};

}  // namespace tilefold::impl::reorder

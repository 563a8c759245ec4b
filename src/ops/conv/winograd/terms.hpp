// Writes any kernel as a sum of short, dense ones that fit the tile. A term takes every stride-th
// tap from its first on, and sees every (stride * dilation)-th input. All terms share the output
// transform, so to the GEMM they are only more input channels. Each phase of a transposed
// convolution has terms of its own.
#pragma once

#include <map>

#include "ops/conv/winograd/tile.hpp"

namespace tilefold::impl::conv {

struct Term {
  Point first;
  Point taps;  // Fewer than the tile's at the kernel's end, or none.
};

class Terms {
 public:
  Terms(const Problem& problem, const Tile& tile);

  const Tile& tile() const { return tile_; }
  int64_t phases() const { return volume(phases_); }
  int64_t count() const { return volume(counts_); }  // Each phase has so many.
  Term operator()(int64_t phase, int64_t index) const;

  std::vector<Point> first_taps() const;  // [phase][term]

  // Phases are numbered here by their first taps, and on Axis by the elements that they compute.
  Point phase_index(int64_t phase) const;

  // A term that lacks its last tap has no weight at the last point, which is infinity.
  bool reaches(const Term& term, const Point& position) const;
  double share_reached() const;

  // Gives a term's place in weights that are stored [tap], each `tap_floats` long.
  int64_t offset(const Term& term, int64_t tap_floats) const;
  PlaneStrides strides(int64_t tap_floats) const;

  // Gives G, with only the columns for this many taps.
  TransformShape weight_transform(const Point& taps, bool whole = false) const;

  template <class Make>
  auto by_taps(const Make& make) const {
    std::map<Point, decltype(make(Point{}))> items;
    for (int64_t i = 0; i < phases() * count(); ++i) {
      const Point taps = (*this)(i / count(), i % count()).taps;
      if (!items.contains(taps)) items.emplace(taps, make(taps));
    }
    return items;
  }

 private:
  int64_t step(int axis) const { return axes_[axis].stride * axes_[axis].phases; }
  int64_t first_tap(int axis, int64_t phase, int64_t index) const;
  int64_t taps_from(int axis, int64_t first) const;

  std::array<Axis, kAxes> axes_;
  Tile tile_;
  Point phases_;
  Point counts_{};
};

}  // namespace tilefold::impl::conv

// The terms of a direct convolution's sum, as a kernel's table of offsets. Whatever the plan, each
// output adds its products in the same order: tap by tap, and within a tap input by input.
#pragma once

#include <span>
#include <vector>

#include "kernels/reduce.hpp"
#include "ops/conv/direct/input_stage.hpp"

namespace tilefold::impl::conv {

class TapTable {
 public:
  // A chunk of entries is to have no more weights than `chunk_bytes`, if the depth can be divided.
  TapTable(const Problem& problem, const Panels& panels, const InputLayout& input,
           int64_t panel_width, int64_t chunk_bytes);

  int64_t size() const { return std::ssize(taps_); }
  int64_t chunk() const { return chunk_; }
  int64_t entry_taps() const { return entry_taps_; }  // Along the width.
  int64_t entry_depth() const { return entry_taps_ * entry_inputs_; }

  // Those of `entries` whose tap is inside the input for the row at `pixel`, on the `checked` axes.
  std::span<const Tap> select(Range entries, const std::array<Axis, kAxes>& axes,
                              const Point& pixel, const std::array<bool, kWidth>& checked,
                              Tap* room) const;

 private:
  std::vector<Tap> taps_;
  std::vector<std::array<int64_t, kWidth>> outer_taps_;
  int64_t entry_taps_ = 1;
  int64_t entry_inputs_ = 1;
  int64_t chunk_ = 1;
};

}  // namespace tilefold::impl::conv

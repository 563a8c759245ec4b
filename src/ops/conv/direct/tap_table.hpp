// Lists the taps of a direct convolution's sum as a kernel's table of offsets. Whatever the plan,
// each output adds its products in the same order.
#pragma once

#include <span>
#include <vector>

#include "kernels/reduce/reduce.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/sum_cut.hpp"

namespace tilefold::impl::conv {

// One phase on each axis. An ordinary convolution has only one.
struct Phase {
  Point index{};
  Range entries{};
  int64_t chunk = 1;   // The entries that one kernel call takes.
  int64_t number = 0;  // It counts from 1, and is 0 if the phase has no taps.

  // Each entry stands for this many taps along the width. The first entry's start with this one.
  int64_t row_taps = 1;
  int64_t first_tap = 0;
};

class TapTable {
 public:
  // It covers the first `words` of each tap. A chunk of entries is a part of a long sum, or else
  // has no more weights than `chunk_bytes`, if the depth can be divided.
  TapTable(const Problem& problem, const Panels& panels, const InputLayout& input,
           int64_t panel_width, int64_t words, int64_t chunk_bytes);

  int64_t size() const { return std::ssize(taps_); }
  const Tap& operator[](int64_t entry) const { return taps_[entry]; }
  const std::vector<Phase>& phases() const { return phases_; }  // They all have taps.
  bool has_empty_phases() const { return has_empty_phases_; }
  int64_t tap_depth() const { return entry_inputs_; }
  int64_t entry_depth() const { return phases_[0].row_taps * entry_inputs_; }
  int64_t longest_chunk() const { return longest_chunk_; }
  bool has_chunks() const { return has_chunks_; }

  // Visits all phases, also those that have no taps.
  template <class Visit>
  void for_each_phase(const Visit& visit) const {
    for (const Phase& phase : phases_) visit(phase);
    for (int64_t i = 0; has_empty_phases_ && i < volume(phase_counts_); ++i) {
      const Point index = unravel(i, phase_counts_);
      if (!has_taps(index)) visit(Phase{index});
    }
  }

  // Gives those of `entries` whose tap is inside the input at `position`, on the `checked` axes.
  std::span<const Tap> select(Range entries, const Point& position,
                              const std::array<bool, kAxes>& checked, Tap* room) const;

 private:
  void add_phase(const Point& first_tap, bool whole_rows, const InputLayout& input, int64_t words,
                 int64_t panel_width);
  bool has_taps(const Point& index) const;

  std::array<Axis, kAxes> axes_;
  std::vector<Tap> taps_;
  std::vector<Point> places_;  // The place of each entry's first tap in the kernel.
  std::vector<Phase> phases_;
  // The sorted indices, on each axis, of the phases with taps.
  std::array<std::vector<int64_t>, kAxes> with_taps_;
  Point phase_counts_{};  // It counts those with outputs.
  int64_t entry_inputs_ = 1;
  int64_t longest_chunk_ = 1;
  bool has_chunks_ = false;
  bool has_empty_phases_ = false;
};

}  // namespace tilefold::impl::conv

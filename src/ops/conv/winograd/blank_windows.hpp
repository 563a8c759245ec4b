// Tells whether outputs of a tile read nothing but zeros. Their sums are then exactly 0, which
// takes far less time to find out than to compute.
#pragma once

#include "ops/conv/input_copy.hpp"
#include "ops/conv/winograd/terms.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

// Some of a tile's outputs or inputs, of which it has eight at most along each axis. A folded tile
// has just one row, of up to 35.
class TileMask {
 public:
  void set(const Point& place) { sheets_[place[kDepth]] |= bit(place[kHeight], place[kWidth]); }

  // The bits past the row's end mean nothing.
  uint64_t row(int64_t sheet, int64_t row) const { return sheets_[sheet] >> kSide * row; }

  // Gives the inputs that these outputs read with this many taps.
  TileMask read_by(const Point& taps) const;

  // Several workers may call these on one mask at once.
  bool includes(const TileMask& other);
  void add(const TileMask& other);

 private:
  static constexpr int64_t kSide = 8;
  static uint64_t bit(int64_t row, int64_t column) { return uint64_t{1} << (kSide * row + column); }

  std::array<uint64_t, kSide> sheets_{};
};

class BlankWindows {
 public:
  BlankWindows(const Problem& problem, const Terms& terms, const Target& target);

  // Whether these outputs are blank, in the tile whose first output is at `first`, in a phase as
  // Terms numbers them. `known` keeps the outputs that were found blank, so that the tile's other
  // panels need not read them again.
  bool are_blank(const TileMask& outputs, TileMask& known, const Point& first, int64_t phase,
                 const InputData& input, Range channels) const;

 private:
  bool is_zero(const void* first, int64_t pixels, Range channels) const;
  bool becomes_zero(const InputProbe& probe, const InputData& input, Point pixel, int64_t pixels,
                    Range channels) const;

  std::array<Axis, kAxes> axes_;
  Strides input_;
  std::optional<InputProbe> probe_;  // Only if there is a prologue.
  Point points_;
  Point steps_{};  // The distance between a tile's inputs.
  int64_t count_;  // The terms in each phase.
  std::vector<Term> terms_;
};

}  // namespace tilefold::impl::conv

// Cuts one axis of a sliding window's outputs into register tiles. Tiles that meet the same padding
// have one form, and a kernel has unrolled code for each form, which leaves the padding out.
#pragma once

#include <vector>

#include "ops/core/axis.hpp"

namespace tilefold::impl {

// Outputs count from the tile's first, and inputs from the one under that output's first tap.
struct TileForm {
  struct Term {
    int64_t tap;
    int64_t output;
    int64_t input;

    bool operator==(const Term&) const = default;
  };

  int64_t outputs = 0;
  Range inputs{};             // From the first that a term reads to the last.
  std::vector<Term> terms{};  // Those that are not padding, by tap and then by output.

  std::vector<Term> terms_at(int64_t tap) const;
  std::vector<Term> readers_of(int64_t input) const;

  bool operator==(const TileForm&) const = default;
};

class AxisTiles {
 public:
  static constexpr int kMostRuns = 8;
  using Counts = std::array<int64_t, kMostRuns>;

  // Neighbouring tiles of one form.
  struct Run {
    Range tiles;
    TileForm form;
  };

  // A tile has `size` positions, each with all its phases. The last may have fewer.
  AxisTiles(const Axis& axis, int64_t size);

  // Whether the runs are few enough for a kernel. If not, they are incomplete.
  bool is_regular() const { return runs_.size() <= kMostRuns && runs_.back().tiles.end == count(); }

  const Axis& axis() const { return axis_; }
  const std::vector<Run>& runs() const { return runs_; }
  int64_t count() const { return ceil_div(axis_.output, size_); }

  // These are the distances from one tile to the next.
  int64_t input_step() const { return size_ * axis_.stride; }
  int64_t output_step() const { return size_ * axis_.phases; }

  int64_t first_input(int64_t tile) const { return axis_.source(tile * size_, 0); }
  Range inputs_of(Range tiles) const;  // It leaves the padding out.
  int64_t most_inputs(int64_t tiles) const {
    return std::min(axis_.span(tiles * size_), axis_.input);
  }
  Range outputs_of(Range tiles) const {
    return axis_.elements({tiles.begin * size_, tiles.end * size_});
  }

  // Gives how many of these tiles each run has.
  Counts counts_of(Range tiles) const;

 private:
  TileForm form_of(int64_t tile) const;
  bool is_inner(int64_t tile) const;

  Axis axis_;
  int64_t size_;
  std::vector<Run> runs_;
};

}  // namespace tilefold::impl

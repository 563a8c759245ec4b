// Finds the rows of the caller's tensors that the transforms will soon read and write, for the
// GEMMs to prefetch. A transform would wait for memory, while a GEMM has the time to spare.
#pragma once

#include "kernels/reduce/reduce.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

class Lookahead {
 public:
  // Whether the CPU gains by it, and a run of tiles takes whole rows of pixels.
  static bool applies(const Problem& problem, const Tuning& tuning);

  // It leaves out a tensor whose rows are far from dense, or that is not much larger than L2.
  Lookahead(const Problem& problem, const Tile& tile, const Tuning& tuning);

  // Gives the bytes that the GEMMs of so many tiles should have time to fetch.
  int64_t bytes_for(int64_t tiles) const;

  // Goes through the outputs of some tiles, and then the inputs of others.
  class Walk {
   public:
    Walk() = default;
    Walk(const Lookahead& lookahead, const Pointers& pointers, Range outputs, Range inputs)
        : lookahead_(&lookahead), pointers_(&pointers), outputs_(outputs), inputs_(inputs) {}

    // Gives the part for a GEMM that makes so many steps, each of `pace` bytes at most.
    Prefetch take(int64_t steps, int64_t pace);

   private:
    bool next_row();

    const Lookahead* lookahead_ = nullptr;  // It is null at the end.
    const Pointers* pointers_ = nullptr;
    Range outputs_;
    Range inputs_;
    int64_t tensor_ = -1;
    Range tiles_;  // Those that are left of the tensor.
    Box box_;      // The pixels of a run.
    Range rows_;   // Those that are left of the box.
    Stretch row_;  // What is left of the row.
  };

 private:
  // Position p of the output stands for the tensor's pixels from p * stride + shift on.
  struct Swept {
    std::optional<size_t> index;  // Among the epilogue's tensors, unless it is the input.
    Strides strides;
    Point extents;
    Point stride{1, 1, 1, 1};
    Point shift{};

    int64_t pixel_bytes() const { return strides.pixel[kWidth] * size_of(strides.type); }
  };

  Box box_of(const Swept& tensor, const TileRun& run) const;

  Point outputs_;
  Tiling tiling_;
  std::vector<Swept> tensors_;
};

}  // namespace tilefold::impl::conv

// Measures the pieces of an output while they are still in the cache, so that a norm need not read
// it again. Workers report the blocks that they have written, and whoever completes a piece
// measures it. So a plan may cut its work in any way, and the bits are those of a separate pass.
#pragma once

#include "ops/core/call.hpp"
#include "ops/core/output_stage.hpp"
#include "ops/core/pieces.hpp"

namespace tilefold::impl {

// The part that a plan keeps.
struct OutputMeter {
  // Refuses a call whose table of moments does not suit its output. Prefetching pays if a piece may
  // leave L2 before it is complete.
  OutputMeter(const Call& call, bool prefetches, const Target& target, Scratch& scratch);

  PieceCut cut;
  PieceMeter pieces;
  Slot<int64_t> written;  // The values so far in each piece of each sample.
};

// One call's account of what has been written.
class OutputTally {
 public:
  OutputTally(const OutputMeter& meter, const Call& call, std::byte* shared);

  // Takes note of a block that is in the output, and has `every` as OutputBlocks has. `extents`
  // are those of the output's pixels, in which neighbouring axes may have been merged.
  void add(const OutputBlock& block, const Point& extents, const Point& every = kEveryRow) const;

 private:
  bool completes(int64_t piece, int64_t values) const;
  void measure(int64_t piece, int64_t next, std::byte* own) const;

  const OutputMeter& meter_;
  const void* output_;
  float* table_;
  int64_t* written_;
};

}  // namespace tilefold::impl

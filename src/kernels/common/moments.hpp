// Measures the mean and the deviation of each channel in a piece: a box of pixels that is small
// enough to be read twice from the cache. Nothing cancels, overflows or underflows on the way.
//
// 1. The first pass finds the peak magnitude, and the mean difference from the first value. That
//    gives the pivot, which is the mean as nearly as f32 can say, and is exact for constant data.
// 2. The second adds up the differences from the pivot and their squares, both after a gain that
//    brings the peak near 1. No value is much nearer to the mean than the pivot is, so taking the
//    squared mean difference from the mean square loses about one bit at most.
#pragma once

#include <array>

#include "jit/kernel.hpp"

namespace tilefold::impl {

// A piece's moments are these planes of floats, each with a value for every channel. The mean is
// the pivot plus the offset. The deviation is the root of the variance, which f32 might not hold.
enum : int { kPivotPlane, kOffsetPlane, kDeviationPlane, kCountPlane, kMomentPlanes };

// Gives the power of two that brings `peak` near 1.
jit::Vec gain_for(jit::Vec peak);

// Gives a power of two so small that `count` differences, times it, have a finite sum.
float shrink_for(int64_t count);

// The sheets, the rows and the columns of a piece, or the elements from one of each to the next.
using PieceAxes = std::array<int64_t, 3>;

struct MomentsShape {
  int64_t channels = 1;  // They are contiguous, and kMostChannels at most.
  PieceAxes strides{};
  Type type = Type::f32;
  int64_t plane = 1;  // The floats from one plane of the moments to the next.
  bool prefetches = false;
};

class MomentsKernel {
 public:
  static constexpr int64_t kMostChannels = 256;
  static constexpr int64_t kMostPixels = 1024;

  MomentsKernel(const Target& target, const MomentsShape& shape);

  // `next` is a piece of one row, which it prefetches if its shape says so.
  void operator()(const void* piece, const PieceAxes& extents, float* moments,
                  const void* next = nullptr) const;

  struct Arguments;

 private:
  jit::Code code_;
};

}  // namespace tilefold::impl

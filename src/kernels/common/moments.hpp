// Measures the mean and the deviation of each channel in a piece: a row of pixels that is short
// enough to stay in the cache. Nothing cancels, overflows or underflows on the way.
//
// 1. A survey finds the peak magnitude, and the mean difference from the first value. That gives
//    the pivot, which is the mean as nearly as f32 can say, and is exact for constant data.
// 2. The differences from the pivot and their squares are added up, both after a gain that brings
//    the peak near 1. No value is much nearer to the mean than the pivot is, so taking the squared
//    mean difference from the mean square loses about one bit at most.
//
// A survey of a few pixels is nearly always good enough. If the sums show that it was not, the
// piece is measured again after a survey of all.
#pragma once

#include "jit/kernel.hpp"

namespace tilefold::impl {

// A piece's moments are these planes of floats, each with a value for every channel. The mean is
// the pivot plus the offset. The deviation is the root of the variance, which f32 might not hold.
enum : int { kPivotPlane, kOffsetPlane, kDeviationPlane, kMomentPlanes };

// Gives the power of two that brings `peak` near 1.
jit::Vec gain_for(jit::Vec peak);

// Gives a power of two so small that `count` differences, times it, have a finite sum.
float shrink_for(int64_t count);

struct MomentsShape {
  int64_t channels = 1;  // They are contiguous, and kMostChannels at most.
  int64_t pixel = 1;     // The elements from one pixel to the next.
  Type type = Type::f32;
  int64_t plane = 1;  // The floats from one plane of the moments to the next.
  bool prefetches = false;
};

class MomentsKernel {
 public:
  static constexpr int64_t kMostChannels = 512;
  static constexpr int64_t kMostPixels = 128;

  MomentsKernel(const Target& target, const MomentsShape& shape);

  // It prefetches the piece at `next`, if its shape says so.
  void operator()(const void* piece, int64_t pixels, float* moments, const void* next) const;

  struct Arguments;

 private:
  int64_t pixel_bytes_;
  jit::Code code_;
};

}  // namespace tilefold::impl

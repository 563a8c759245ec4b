// The pooling kernel computes a rectangle of results whose windows have one size. Each lane folds
// one channel over a window: along the width, then the height, then the depth. The kernel goes down
// one column of results at a time, and reads each row once for all the windows that hold it.
#pragma once

#include <array>

#include "base/arithmetic.hpp"
#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"

namespace tilefold::impl {

// A fold is how a window becomes one value. A place is a pixel's number in its image, in 32 bits.
enum class Fold {
  max,
  sum,
  mean,          // The sum over the call's divisor.
  place_of_max,  // The place of the first greatest value, or of the last NaN.
  routed_sum,    // The sum of the sources whose entry in `places` is the result's own place.
};

// This is what a lane holds during the fold. A maximum of integers must not use f32, which rounds.
enum class PoolLanes {
  f32,
  s32,
  packed,  // For a maximum, a word of integers. `channels` counts words, which are stored as f32.
};

// One move along an axis, in bytes of the source, in bytes of `places`, and as a change of place.
struct PoolStep {
  int64_t source = 0;
  int64_t places = 0;
  uint32_t place = 0;
};

struct PoolAxis {
  static constexpr int64_t kAnyTaps = -1;  // The call gives the number, which is at least 1.

  int64_t taps = kAnyTaps;
  PoolStep tap{};
  PoolStep result{};
  int64_t shared_taps = 0;  // So many last taps of a window are the first of the next.
  int64_t most_taps = 1;    // The most that a call may ask for.
};

struct PoolWindow {
  Fold fold{};
  int64_t channels = 1;
  Type type = Type::f32;
  int64_t channel_stride = 1;  // The source's, as in Epilogue::Access.
  PoolLanes lanes = PoolLanes::f32;
  std::array<PoolAxis, 3> axes{};  // Depth, height, width. No taps in depth make an empty window.
};

struct PoolArguments {
  const void* source = nullptr;  // The first result's first tap.
  const void* places = nullptr;
  void* const* tensors = nullptr;  // The epilogue's.
  int64_t rows = 1;
  int64_t columns = 1;
  std::array<int64_t, 3> later_taps{};  // The taps on each axis, less one.
  uint32_t place = 0;                   // The first tap's, or in a routed sum the first result's.
  float divisor = 1;
};

using PoolKernel = jit::Kernel<PoolArguments>;

// Whether a kernel can read each row once for all its windows. It then needs registers for all the
// windows of a column that are begun and not finished.
bool can_share_rows(const Target& target, const PoolWindow& window, const Epilogue& epilogue);

// Generates the kernel. An empty window gives 0, or as a maximum the type's lowest finite value.
PoolKernel generate_pool(const Target& target, const PoolWindow& window, const Epilogue& epilogue);

}  // namespace tilefold::impl

// The pooling kernel: each lane folds one channel over a window, for a rectangle of results whose
// windows have one size. It folds along the width, then the height, then the depth, and going down
// a column it reads each row once for all the windows that hold it.
#pragma once

#include <array>

#include "base/arithmetic.hpp"
#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"

namespace tilefold::impl {

// A place is a pixel's number in its image, in 32 bits.
enum class Fold {
  max,
  sum,
  mean,          // The sum over the call's divisor.
  place_of_max,  // The first of the greatest, or the last NaN.
  routed_sum,    // Of the sources whose entry in `places` is the result's own place.
};

// What a lane holds during the fold. A maximum of integers must not be in f32.
enum class PoolLanes {
  f32,
  s32,
  packed,  // A maximum's whole word, which `channels` then counts and the epilogue stores as f32.
};

// A move along one axis: in bytes of the source and of `places`, and as a change of place.
struct PoolStep {
  int64_t source = 0;
  int64_t places = 0;
  uint32_t place = 0;
};

struct PoolAxis {
  static constexpr int64_t kAnyTaps = -1;  // The call says how many, from 1.

  int64_t taps = kAnyTaps;
  PoolStep tap{};
  PoolStep result{};
  int64_t shared_taps = 0;  // The last so many are the next result's first.
  int64_t most_taps = 1;    // That a call may ask for.
};

struct PoolWindow {
  Fold fold{};
  int64_t channels = 1;
  Type type = Type::f32;
  int64_t channel_stride = 1;  // The source's, as in Epilogue::Access.
  PoolLanes lanes = PoolLanes::f32;
  std::array<PoolAxis, 3> axes{};  // Depth, height, width. If the depth has no taps, it is empty.
};

struct PoolArguments {
  const void* source = nullptr;  // The first result's first tap.
  const void* places = nullptr;
  void* const* tensors = nullptr;  // The epilogue's.
  int64_t rows = 1;
  int64_t columns = 1;
  std::array<int64_t, 3> later_taps{};  // All but the first.
  uint32_t place = 0;                   // Of that tap, or in a routed sum, of that result.
  float divisor = 1;
};

using PoolKernel = jit::Kernel<PoolArguments>;

// A target whose vectors are no longer than these blocks of channels, and so lie within one.
Target target_for_blocks(const Target& target, int64_t block);

// Whether a kernel can hold the open windows of a column, given the height's taps.
bool can_share_rows(const Target& target, const PoolWindow& window, const Epilogue& epilogue);

// An empty window gives 0, or as a maximum the type's lowest finite value.
PoolKernel generate_pool(const Target& target, const PoolWindow& window, const Epilogue& epilogue);

}  // namespace tilefold::impl

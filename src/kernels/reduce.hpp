// The contract that the GEMM and the window kernel share:
//
//   output = finish(start + sum over taps t of input[t.input] (x) weights[t.weights])
//
// where (x) is a matrix product in the one and a product lane by lane in the other.
#pragma once

#include <array>
#include <cstdint>

#include "base/arithmetic.hpp"
#include "jit/kernel.hpp"

namespace tilefold::impl {

// In bytes from the two base pointers.
struct Tap {
  int64_t input = 0;
  int64_t weights = 0;
};

// Memory that a kernel brings into L2, a step at a time, for a later call.
struct Prefetch {
  const void* start = nullptr;
  int64_t step = 0;  // Bytes.

  // For a call that makes this many steps. What is left is for the calls after it.
  Prefetch take(int64_t steps) {
    const Prefetch taken = *this;
    start = static_cast<const std::byte*>(start) + step * steps;
    return taken;
  }
};

// The step that covers `bytes` in time. Past a few lines, it would starve the kernel's own loads.
inline int64_t prefetch_pace(int64_t bytes, int64_t steps) {
  return std::min(8 * kLineBytes, ceil_div(bytes, std::max<int64_t>(steps, 1)));
}

constexpr int kPrefetchStreams = 2;

struct ReduceArguments {
  const float* input = nullptr;
  const float* weights = nullptr;
  const Tap* taps = nullptr;
  int64_t tap_count = 0;            // May be 0.
  float* const* tensors = nullptr;  // The epilogue's.

  // A sum that is too long for the cache takes several calls, and waits between them here.
  float* partial = nullptr;
  int64_t resume = 0;  // Start from `partial`, not from 0.
  int64_t finish = 1;  // End in the epilogue, not in `partial`.

  std::array<Prefetch, kPrefetchStreams> prefetch{};
};

using ReduceKernel = jit::Kernel<ReduceArguments>;

// Records a loop over the taps. `body` gets a tap's input and weights, and may advance them.
inline void for_each_tap(jit::Builder& k, jit::Int input, jit::Int weights,
                         const std::function<void(jit::Int, jit::Int)>& body) {
  const jit::Int tap = k.argument(offsetof(ReduceArguments, taps));
  k.repeat(k.argument(offsetof(ReduceArguments, tap_count)), [&] {
    const jit::Int tap_input = k.load_int(tap + offsetof(Tap, input));
    const jit::Int tap_weights = k.load_int(tap + offsetof(Tap, weights));
    k.advance(tap_input, input);
    k.advance(tap_weights, weights);
    body(tap_input, tap_weights);
    k.advance(tap, sizeof(Tap));
  });
}

}  // namespace tilefold::impl

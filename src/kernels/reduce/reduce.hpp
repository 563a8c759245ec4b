// The contract that the GEMM, the window kernel and the dot kernel share:
//
//   output = finish(start + sum over taps t of input[t.input] (x) weights[t.weights])
//
// where (x) is a product lane by lane in the window kernel, and a matrix product in the others.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/word.hpp"
#include "jit/kernel.hpp"
#include "kernels/reduce/tap_row.hpp"

namespace tilefold::impl {

// In bytes from the two base pointers.
struct Tap {
  int64_t input = 0;
  int64_t weights = 0;
};

// The step that covers `bytes` in time. Past a few lines, it would starve the kernel's own loads.
inline int64_t prefetch_pace(int64_t bytes, int64_t steps) {
  return std::min(8 * kLineBytes, ceil_div(bytes, std::max<int64_t>(steps, 1)));
}

using Stretch = std::span<const std::byte>;

// Memory that a kernel brings into L2, a step at a time, for a later call.
struct Prefetch {
  const void* start = nullptr;
  int64_t step = 0;  // Bytes.

  static Prefetch of(Stretch memory, int64_t steps) {
    return {memory.data(), prefetch_pace(std::ssize(memory), steps)};
  }

  // For a call that makes this many steps. What is left is for the calls after it.
  Prefetch take(int64_t steps) {
    const Prefetch taken = *this;
    start = static_cast<const std::byte*>(start) + step * steps;
    return taken;
  }
};

constexpr int kPrefetchStreams = 3;

using Prefetches = std::array<Prefetch, kPrefetchStreams>;

inline Prefetches take_steps(Prefetches& streams, int64_t steps) {
  const Prefetches taken = streams;
  for (Prefetch& stream : streams) stream.take(steps);
  return taken;
}

// The most bytes a step that each stream will be asked for. 0: no such stream.
using PrefetchPaces = std::array<int64_t, kPrefetchStreams>;

struct ReduceArguments {
  const void* input = nullptr;
  const Word* weights = nullptr;
  const Tap* taps = nullptr;
  int64_t tap_count = 0;           // May be 0.
  void* const* tensors = nullptr;  // The epilogue's.

  // A sum that is too long for the cache takes several calls, and waits between them here.
  float* partial = nullptr;
  int64_t resume = 0;  // Start from `partial`, not from 0.
  int64_t finish = 1;  // End in the epilogue, not in `partial`.

  Prefetches prefetch{};

  const int32_t* start = nullptr;  // For each channel, of int8: see Gemm and Window.
  int64_t matrix_shape = 0;        // Kernels note here how they left the matrices configured.
};

using ReduceKernel = jit::Kernel<ReduceArguments>;

// Records a loop over the taps. `body` gets a tap's input and weights, and may advance them.
// Bases that are not given are the call's. To prefetch the weights of later taps, the table needs
// kTapsAhead more entries.
constexpr int64_t kTapsAhead = 24;
void for_each_tap(jit::Builder& k, std::optional<jit::Int> input, std::optional<jit::Int> weights,
                  const std::function<void(jit::Int, jit::Int)>& body,
                  int64_t prefetched_bytes = 0);

// Records the work of ReduceArguments::prefetch.
class PrefetchStreams {
 public:
  PrefetchStreams(jit::Builder& k, const PrefetchPaces& fastest);

  void fetch(int64_t part, int64_t parts) const;  // One part of a step's lines.
  void advance() const;

  // Frees their registers. Streams that are made later go on from here.
  void put_back() const;

 private:
  struct Stream {
    jit::Int next;
    size_t field;  // The step is read from there each time, to spare a register.
    int64_t lines;
  };

  jit::Builder& k_;
  std::vector<Stream> streams_;
};

}  // namespace tilefold::impl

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

// One entry of a kernel's table: where its operands are, in bytes from the call's two pointers.
struct Tap {
  int64_t input = 0;
  int64_t weights = 0;
};

// Gives the bytes to prefetch at each step, so that all are fetched in time. More than a few lines
// would starve the kernel's own loads.
inline int64_t prefetch_pace(int64_t bytes, int64_t steps) {
  return std::min(8 * kLineBytes, ceil_div(bytes, std::max<int64_t>(steps, 1)));
}

using Stretch = std::span<const std::byte>;

// Memory that a kernel brings into L2, a step at a time, for a later call.
struct Prefetch {
  const void* start = nullptr;
  int64_t step = 0;  // The bytes of each step.

  static Prefetch of(Stretch memory, int64_t steps) {
    return {memory.data(), prefetch_pace(std::ssize(memory), steps)};
  }

  // Gives the part for a call that makes this many steps. What is left is for the calls after it.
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

// The most bytes a step that each stream will be asked for. A stream with 0 does not exist.
using PrefetchPaces = std::array<int64_t, kPrefetchStreams>;

struct ReduceArguments {
  const void* input = nullptr;
  const Word* weights = nullptr;
  const Tap* taps = nullptr;
  int64_t tap_count = 0;           // It may be 0.
  void* const* tensors = nullptr;  // A pointer for each of the epilogue's tensors.

  // A sum that is too long for the cache takes several calls, and waits between them here.
  float* partial = nullptr;
  int64_t resume = 0;  // Start from `partial`, not from 0.
  int64_t finish = 1;  // End in the epilogue, not in `partial`.

  Prefetches prefetch{};

  const int32_t* start = nullptr;  // For int8, a value for each channel. See Gemm and Window.
  int64_t matrix_shape = 0;        // Kernels note here how they left the matrices configured.
};

using ReduceKernel = jit::Kernel<ReduceArguments>;

// Records a loop over the taps. `body` gets a tap's input and weights, and may advance them.
// Bases that are not given are the call's.
void for_each_tap(jit::Builder& k, std::optional<jit::Int> input, std::optional<jit::Int> weights,
                  const std::function<void(jit::Int, jit::Int)>& body);

// Records the work of ReduceArguments::prefetch.
class PrefetchStreams {
 public:
  // The lines of a step of the first stream are `first_apart` bytes apart.
  PrefetchStreams(jit::Builder& k, const PrefetchPaces& fastest, int64_t first_apart = kLineBytes);

  void fetch(int64_t part, int64_t parts) const;  // Fetches one part of a step's lines.
  void advance() const;

  // Stores the streams' places, which frees their registers. Streams that are made later go on from
  // here.
  void put_back() const;

 private:
  struct Stream {
    jit::Int next;
    size_t field;  // The step is read from there each time, to spare a register.
    int64_t lines;
    int64_t apart;
  };

  jit::Builder& k_;
  std::vector<Stream> streams_;
};

}  // namespace tilefold::impl

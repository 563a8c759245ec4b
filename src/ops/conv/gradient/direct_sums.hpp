// One block's terms of a direct weight gradient, for one piece of it.
#pragma once

#include <memory>

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/upcoming.hpp"
#include "ops/conv/gradient/scheme.hpp"

namespace tilefold::impl::conv {

// A task prefetches a tensor only if it reads most of its channels.
UpcomingBytes upcoming_bytes(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input,
                             const Cpu& cpu);

// How the kernels of a plan read the input.
DirectScheme reading_plan(const Problem& problem, const Panels& panels, const GradientOrder& order);

// Those of a box's rows in which a tap does not fall on padding, counted from its corner.
Box rows_inside(const InputLayout& input, const Box& box, const Point& tap);

// A few inputs leave the GEMM's register tile empty, so it takes several taps at once: as its
// columns if they follow each other in memory, and as its rows along an axis.
struct TapStack {
  TapStack(const Problem& problem, const Panels& panels, const InputLayout& input, int64_t inputs,
           const Target& target);

  int64_t joined;
  int axis;
  int64_t taps = 1;
};

// With few outputs, the GEMM has this many inputs in its lanes at a time.
int64_t inputs_in_lanes(const Panels& panels, const Target& target);

class DirectSums {
 public:
  struct Block {
    Box box;
    const void* input;  // Where the box's first output finds its first tap.
    void* gradient;
    std::byte* scratch;
    bool is_first;  // Of its slice, so that the piece holds nothing yet.
    Upcoming upcoming;
  };

  // By the GEMM, in f32 or in pairs of bf16, or for narrow groups by the window kernel's adjoint.
  static std::unique_ptr<DirectSums> make(const Problem& problem, const Panels& panels,
                                          const GradientScheme& scheme, const InputLayout& input,
                                          const Strides& gradient, const Cpu& cpu,
                                          ScratchLayout& layout);

  DirectSums() = default;
  DirectSums(const DirectSums&) = delete;
  DirectSums& operator=(const DirectSums&) = delete;
  virtual ~DirectSums() = default;

  // Once for all the panels that share this input.
  virtual void take_input(const Block& /*block*/, int64_t /*inputs*/) const {}

  virtual void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const = 0;
};

}  // namespace tilefold::impl::conv

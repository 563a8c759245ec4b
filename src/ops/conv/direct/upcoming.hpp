// Says what a direct kernel prefetches of the next block's input and output.
#pragma once

#include "kernels/reduce/reduce.hpp"
#include "ops/conv/direct/input_stage.hpp"

namespace tilefold::impl::conv {

// The bytes to prefetch, which the planner needs as well as the kernels. A tensor with 0 is not
// prefetched.
struct UpcomingBytes {
  UpcomingBytes(const Problem& problem, const InputLayout& layout, const Cpu& cpu);

  // Gives the paces for kernels that take this many steps over one block.
  PrefetchPaces paces(int64_t steps) const {
    return {prefetch_pace(input, steps), prefetch_pace(output, steps)};
  }

  int64_t input = 0;
  int64_t output = 0;
};

struct Upcoming {
  // Gives the stretches of memory that hold a box's input and its output. One that would hold much
  // else is left empty.
  static Upcoming of(const Problem& problem, const Pointers& pointers, const Box& box);

  // Gives the part for one of several calls that prefetch it together.
  Upcoming share(int64_t parts, int64_t index) const;

  // Gives the streams for calls that take this many steps between them.
  Prefetches over(int64_t steps) const {
    return {Prefetch::of(input, steps), Prefetch::of(output, steps)};
  }

  Stretch input;
  Stretch output;
};

}  // namespace tilefold::impl::conv

// Tells from a small sample whether a call's input has enough zeros to be worth looking for. So a
// dense call loses next to nothing.
#pragma once

#include "ops/conv/input_copy.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

class ZeroSampler {
 public:
  // It accepts an input of which no more than `most_share` is not 0.
  ZeroSampler(const Problem& problem, double most_share, const Target& target)
      : pixels_(problem.along_axes(&Axis::input)),
        channels_(problem.input_channels()),
        most_share_(most_share),
        probe_(problem.input, problem.prologue, channels_, target) {}

  bool accepts(const InputData& input) const;

 private:
  Point pixels_;
  int64_t channels_;
  double most_share_;
  InputProbe probe_;
};

}  // namespace tilefold::impl::conv

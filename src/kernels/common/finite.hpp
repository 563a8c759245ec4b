// Tells whether an array of floats is free of NaN and infinities.
#pragma once

#include <span>

#include "jit/kernel.hpp"

namespace tilefold::impl {

bool all_finite(std::span<const float> values);

// It does the same with a generated kernel, at the speed of the cache, for a check that is
// repeated.
class FiniteCheck {
 public:
  explicit FiniteCheck(const Target& target);

  bool operator()(std::span<const float> values) const;

 private:
  struct Arguments {
    const float* values;
    int64_t steps;
    int64_t found = 0;
  };

  int64_t step_;  // The floats in one step.
  jit::Kernel<Arguments> kernel_;
};

}  // namespace tilefold::impl

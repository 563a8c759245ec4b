// WindowSum sums the window that starts at each element of a padded array. It works on one axis at
// a time, and builds a long window from four of a quarter the length, so time and error grow with
// the logarithm of the window. Unlike a running sum it subtracts nothing, so NaN and infinity stay
// in the windows that hold them.
#pragma once

#include <array>
#include <vector>

#include "ops/lrn/kernels/rows.hpp"
#include "ops/lrn/tiling.hpp"

namespace tilefold::impl::lrn {

class WindowSum {
 public:
  using Taps = std::array<const void*, kMaxLrnTaps>;

  // Gives the number of arrays that `run` needs beside its input.
  static int spare_arrays(const Problem& problem);

  WindowSum(const Target& target, const Tiling& tiling, bool squares);

  // The last additions are left to the kernel that uses the sum. `last_step` gives their spec, and
  // `run` does all earlier steps and gives the taps that remain to be added.
  LrnRowSpec last_step() const { return spec_of(steps_.back()); }
  Taps run(const float* input, float* spares) const;

 private:
  static constexpr int kInputArray = -1;  // Other arrays are spares.

  struct Tap {
    int array;
    int64_t offset;
  };

  struct Step {
    std::vector<Tap> taps;
    int to = 0;
    LrnRowKernel kernel{};
  };

  // Appends the steps that sum `count` values, `stride` apart, and gives the array of the sums.
  int add_steps(int from, int64_t count, int64_t stride);
  LrnRowSpec spec_of(const Step& step) const;

  int64_t array_floats_;
  bool squares_;
  std::vector<Step> steps_;
};

}  // namespace tilefold::impl::lrn

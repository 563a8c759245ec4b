// Sums the window that starts at each position of a padded array. It goes an axis at a time, and
// builds a long window from four of a quarter the length, so time and error grow with the logarithm
// of the window. Nothing is subtracted: NaN and infinity stay in the windows that hold them.
#pragma once

#include <array>
#include <vector>

#include "ops/lrn/kernels/rows.hpp"
#include "ops/lrn/tiling.hpp"

namespace tilefold::impl::lrn {

class WindowSum {
 public:
  using Taps = std::array<const void*, kMaxLrnTaps>;

  // The arrays that `run` needs beside its input.
  static int spare_arrays(const Problem& problem);

  WindowSum(const Target& target, const Tiling& tiling, bool squares);

  // The last step is left to the kernel that uses the sum: this is its spec, and `run` gives its
  // taps.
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

  // Returns the array that holds the sums.
  int add_steps(int from, int64_t count, int64_t stride);
  LrnRowSpec spec_of(const Step& step) const;

  int64_t array_floats_;
  bool squares_;
  std::vector<Step> steps_;
};

}  // namespace tilefold::impl::lrn

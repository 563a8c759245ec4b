// Local response normalisation with the whole window in registers. The vectors of a line follow one
// another through the stages, each of which works a few vectors behind the one before, and the next
// line follows without a pause. So memory is read and written once, and no stage waits.
#pragma once

#include <array>
#include <cstdint>

#include "jit/kernel.hpp"
#include "ops/lrn/kernels/formula.hpp"

namespace tilefold::impl {

// The input, the output's gradient if there is one, and the result.
using LrnStreamArguments = std::array<void*, 3>;

struct LrnStreamSpec {
  LrnFormula formula;
  bool backward = false;
  int64_t before = 0;  // The window's reach.
  int64_t after = 0;
  int64_t extent = 0;  // Of the window's axis.
  int64_t width = 0;   // Of the other axis.

  // Either the window's axis is contiguous, and a line is one run of it; or the other axis is, and
  // a line is a vector of that at each position of the window's.
  bool window_in_lanes = false;
  std::array<int64_t, 3> strides{};  // Of the axis that is not contiguous, in elements.
  std::array<Type, 3> types{};

  // A window in the lanes may run through blocks of 8 or 16, which are this far apart.
  std::array<int64_t, 3> blocks{1, 1, 1};
  std::array<int64_t, 3> block_strides{};
};

bool fits_in_registers(const Target& target, const LrnStreamSpec& spec);

jit::Kernel<LrnStreamArguments> generate_lrn_stream(const Target& target,
                                                    const LrnStreamSpec& spec);

}  // namespace tilefold::impl

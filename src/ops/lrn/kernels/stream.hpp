// This LRN kernel keeps the whole window in registers. It works on lines, which are sequences of
// vectors along the window's axis. Its stages form a pipeline: each works a few vectors behind the
// one before, and the next line follows without a pause. So memory is read and written once, and no
// stage waits for another.
#pragma once

#include <array>
#include <cstdint>

#include "jit/kernel.hpp"
#include "ops/lrn/kernels/formula.hpp"

namespace tilefold::impl {

// These point to the input, the output's gradient if there is one, and the result.
using LrnStreamArguments = std::array<void*, 3>;

struct LrnStreamSpec {
  LrnFormula formula;
  bool backward = false;
  int64_t before = 0;  // The window's reach.
  int64_t after = 0;
  int64_t extent = 0;  // Of the window's axis.
  int64_t width = 0;   // Of the other axis.

  // If this is set, the window's axis is contiguous, and the vectors of a line lie end to end along
  // it. Otherwise the other axis is contiguous, and a line has one vector at each index of the
  // window's axis.
  bool window_in_lanes = false;
  std::array<int64_t, 3> strides{};  // Of the axis that is not contiguous, in elements.
  std::array<Type, 3> types{};

  // With the window in the lanes, a tensor may be blocked. These are the size of its blocks, 8 or
  // 16, and the distance between them.
  std::array<int64_t, 3> blocks{1, 1, 1};
  std::array<int64_t, 3> block_strides{};
};

bool fits_in_registers(const Target& target, const LrnStreamSpec& spec);

jit::Kernel<LrnStreamArguments> generate_lrn_stream(const Target& target,
                                                    const LrnStreamSpec& spec);

}  // namespace tilefold::impl

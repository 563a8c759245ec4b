// The window kernel as a kind. A panel is several whole groups, each too narrow to fill a vector.
#pragma once

#include "kernels/reduce/window.hpp"
#include "ops/conv/direct/input_stage.hpp"

namespace tilefold::impl::conv {

// Describes a row to the window kernel, or to its adjoint in the weight gradient.
Window window_of(const Problem& problem, const Panels& panels, const InputLayout& input,
                 const TapRow& row, int64_t channels, int64_t columns);

}  // namespace tilefold::impl::conv

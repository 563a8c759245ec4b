// Says how a weight gradient would skip the zeros in its input, and when that pays.
#pragma once

#include <optional>

#include "ops/conv/gradient/scheme.hpp"

namespace tilefold::impl::conv {

struct SparseGradient {
  GradientProblem problem;  // Its input is never exchanged.
  GradientScheme scheme;
  double most_share;  // Of inputs that are not 0.
};

// Whether any plan for this weight gradient may skip zeros. Each must then leave no -0 in its sums.
bool may_skip_zeros_in_gradient(const Problem& problem);

// Gives a scheme that sums in the order of the dense one, if it can be faster.
std::optional<SparseGradient> sparse_gradient(GradientProblem problem, const GradientScheme& dense,
                                              const Cpu& cpu);

}  // namespace tilefold::impl::conv

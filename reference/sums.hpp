// Sums, means and batched matrix products by their definitions, in float64, one element at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "reference/formula.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// `kind` is TILEFOLD_REDUCE_SUM or _MEAN. The axes stay, with an extent of 1. However long a sum
/// is, it may be off by 1e-6 of the sum of its terms' sizes.
Formula reduction_of(const View& input, int32_t kind, const std::vector<size_t>& axes);

/// Takes (..., M, K) and (..., K, N) to (..., M, N), and broadcasts the leading axes. A sum has the
/// same bound.
Formula matmul_of(const View& left, const View& right);

}  // namespace tilefold::reference

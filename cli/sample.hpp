// Which outputs of a large problem are checked.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/view.hpp"

namespace tilefold::cli {

/// Along a longer axis than twice this, a border is sampled this far from each end.
inline constexpr int64_t kBorderReach = 1 << 17;

/// Every element if there are at most `budget`. Otherwise, whatever the budget: every corner, and
/// every position on each axis with each other axis at its first and at its last position, which
/// takes in all borders and the tail of any blocking. Random elements fill what is left.
std::vector<Index> sample_indices(const Shape& shape, int64_t budget);

}  // namespace tilefold::cli

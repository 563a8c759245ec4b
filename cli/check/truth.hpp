// What check requires of each operation and pass.
#pragma once

#include <vector>

#include "cli/check/compare.hpp"
#include "cli/ops/core/data.hpp"
#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

/// One for each of the data's results, in order. The problem and the data must outlive them.
std::vector<Truth> truths_of(const Problem& problem, const Data& data, bool winograd);

}  // namespace tilefold::cli

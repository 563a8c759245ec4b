// What check requires of each operation and pass.
#pragma once

#include <vector>

#include "cli/compare.hpp"
#include "cli/data.hpp"
#include "cli/problem.hpp"

namespace tilefold::cli {

/// One for each of the data's results, in order. The problem and the data must outlive them.
std::vector<Truth> truths_of(const Problem& problem, const Data& data, bool winograd);

}  // namespace tilefold::cli

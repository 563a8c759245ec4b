// Judges an output against the reference.
#pragma once

#include <optional>
#include <string>

#include "cli/reference.hpp"
#include "cli/view.hpp"

namespace tilefold::cli {

/// What is wrong, if anything.
using Fault = std::optional<std::string>;

inline constexpr double kWinogradL2 = 2e-5;
/// For one sum, where sums are of size 1. A tile's corners err some times more than its mean, and
/// among millions of outputs some lie five deviations out.
inline constexpr double kWinogradElement = 10 * kWinogradL2;

/// For integer data: sums must be exact.
Fault compare_exact(const ConvReference& reference, const View& output);

/// For real data whose sums are of size 1: within the two bounds above.
Fault compare_rounded(const ConvReference& reference, const View& output);

}  // namespace tilefold::cli

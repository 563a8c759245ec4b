// Puts a convolution's schemes into words, and says why one of them was chosen.
#pragma once

#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/planning/menu.hpp"
#include "ops/core/explanation.hpp"

namespace tilefold::impl::conv {

Description describe(const Scheme& scheme, const Problem& problem, const Cpu& cpu);
Description describe(const GradientScheme& scheme, const Problem& problem, const Cpu& cpu);

// Gives all that a plan says of itself.
Explanation explain(const Scheme& scheme, const Problem& problem, const Cpu& cpu);

// Gives a name such as F(4,3). In the weight gradient, the outputs and the taps change places.
std::string name_of(const Tile& tile, const Problem& problem, bool of_gradient = false);

// Adds the rivals and the reason. `candidates` are all that the plan competed with, and
// `why_direct` is given if Winograd was not among them.
void compare(Explanation& explanation, std::vector<Description> candidates, const Menu& menu,
             const std::optional<std::string>& why_direct);

template <class AnyScheme>
std::vector<Description> describe_all(const std::vector<AnyScheme>& schemes, const Problem& problem,
                                      const Cpu& cpu) {
  std::vector<Description> descriptions;
  descriptions.reserve(schemes.size());
  for (const AnyScheme& scheme : schemes) descriptions.push_back(describe(scheme, problem, cpu));
  return descriptions;
}

// Gives the detail of a plan that skips zeros if no more than this share of its input is other.
std::string skipping_zeros(double most_share);

}  // namespace tilefold::impl::conv

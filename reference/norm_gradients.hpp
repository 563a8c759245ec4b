// The gradients of an instance or group norm by their definition, in float64.
#pragma once

#include <vector>

#include "reference/norm.hpp"

namespace tilefold::reference {

/// The input's gradient is in row-major order, and the others have an entry for each channel.
struct NormGradients {
  std::vector<Estimate> input;
  std::vector<Estimate> scale;
  std::vector<Estimate> shift;
};

/// Each may be off by 2e-6 of the sum of its terms' sizes. There, a normalised value counts as 1 at
/// least, since it is a difference of values of that size.
NormGradients gradients_of(const NormReference& norm, const View& input, const View& grad_output);

}  // namespace tilefold::reference

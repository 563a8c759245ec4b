// Local response normalisation by its definition, in float64, one element at a time.
#pragma once

#include <cstdint>

#include "reference/elements.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// output = input * (k + alpha / divisor * (the sum of input^2 over the window))^-beta
struct LrnReference {
  int64_t size = 5;    // The divisor, for each axis that the window spans.
  int64_t before = 2;  // How far the window reaches on each of them. The edges cut it.
  int64_t after = 2;
  bool within = false;  // Whether it spans the spatial axes, rather than the channels.
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 1;

  double output(const View& input, const Index& index) const;
  Elements gradient(const View& grad_output, const View& input) const;
};

}  // namespace tilefold::reference

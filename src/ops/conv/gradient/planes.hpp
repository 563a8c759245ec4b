// Lays out the memory of Winograd's weight gradient, in floats, for the planner as well as the
// plan.
#pragma once

#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/winograd/planes.hpp"

namespace tilefold::impl::conv {

// A block's transformed inputs are [position][tile][term][input] for each piece's inputs, and its
// transformed gradients [position][tile][width] for each panel, with one more plane for the bias.
// A piece's sums are [position][term][input][width], and then the bias.
struct GradientPlanes {
  GradientPlanes(const Panels& panels, const GradientScheme& scheme, const Terms& terms)
      : term_floats(has_narrow_terms(panels) ? scheme.inputs
                                             : round_up(scheme.inputs, panels.lanes)),
        input_row(uncrowded(round_up(capped_product(terms.count() - 1, term_floats), panels.lanes) +
                            round_up(scheme.inputs, panels.lanes))),
        input_plane(spread_stride(scheme.order.tiles * input_row)),
        gradient_plane(spread_stride(scheme.order.tiles * panels.widest())),
        sum_plane(spread_stride(capped_product(terms.count(), scheme.inputs * panels.widest()))),
        inputs(terms.tile().positions() * input_plane),
        gradients((terms.tile().positions() + 1) * gradient_plane),
        sums(terms.tile().positions() * sum_plane + panels.widest()) {
    const bool staged = scheme.order.schedule == Schedule::staged;
    const int64_t groups = panels.count() / panels.per_run;
    all_inputs =
        capped_product(inputs, staged ? groups * ceil_div(panels.group_inputs, scheme.inputs) : 1);
    all_gradients = capped_product(gradients, staged ? panels.count() : 1);
  }

  // A multiple of 512 bytes would use few of L1's sets.
  static int64_t uncrowded(int64_t floats) {
    return floats + (floats % 128 == 0 ? kLineFloats : 0);
  }

  int64_t term_floats;
  int64_t input_row;
  int64_t input_plane;
  int64_t gradient_plane;
  int64_t sum_plane;
  int64_t inputs;
  int64_t gradients;
  int64_t sums;

  // The staged schedule shares those of all channels. In the fused one, each worker has one of
  // each.
  int64_t all_inputs;
  int64_t all_gradients;
};

}  // namespace tilefold::impl::conv

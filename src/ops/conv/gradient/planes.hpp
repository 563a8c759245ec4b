// The memory of Winograd's weight gradient, in floats, for the planner as well as the driver.
#pragma once

#include "ops/conv/gradient/plan.hpp"

namespace tilefold::impl::conv {

// A block's transformed inputs are [position][tile][input] for each piece's inputs, and its
// transformed gradients [position][tile][width] for each panel, with one more plane for the bias.
// A piece's sums are [position][input][width], and then the bias.
struct GradientPlanes {
  GradientPlanes(const Panels& panels, const GradientPlan& plan, Tile tile)
      : input_row(round_up(plan.inputs, panels.lanes) + (plan.inputs % 128 == 0 ? kLineFloats : 0)),
        input_plane(spread_stride(plan.order.tiles * input_row)),
        gradient_plane(spread_stride(plan.order.tiles * panels.widest())),
        sum_plane(spread_stride(plan.inputs * panels.widest())),
        inputs(tile.positions() * input_plane),
        gradients((tile.positions() + 1) * gradient_plane),
        sums(tile.positions() * sum_plane + panels.widest()) {
    const bool staged = plan.order.schedule == Schedule::staged;
    all_inputs = capped_product(inputs, staged ? ceil_div(panels.group_inputs, plan.inputs) : 1);
    all_gradients = capped_product(gradients, staged ? panels.count() : 1);
  }

  int64_t input_row;  // Not a multiple of 512 bytes, which would use few of L1's sets.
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

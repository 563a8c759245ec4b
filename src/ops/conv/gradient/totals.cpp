#include "ops/conv/gradient/totals.hpp"

namespace tilefold::impl::conv {

GradientTotals::GradientTotals(const GradientProblem& problem, const Panels& panels,
                               const GradientScheme& scheme, const Target& target, Scratch& space)
    : panels_(panels),
      scheme_(scheme),
      bias_(problem.bias),
      pieces_(ceil_div(panels.group_inputs, scheme.inputs)) {
  if (problem.given_weights) {
    unpack_.emplace(*problem.given_weights, panels, scheme.inputs, Packer::Way::unpack, target);
  }
  copy_floats_ = spread_stride(pieces_ * sum_floats(panels.total_width()));
  copies_ = space.shared.add<float>(capped_product(scheme.copies(), copy_floats_));
  if (scheme.copies() == 0) return;
  add_ = {panels.run, panels.size, [&](int64_t outputs) {
            return generate_row_sum(target, sum_floats(panels.width_of(outputs)));
          }};
}

float* GradientTotals::place(int64_t copy, const Panel& panel, Range inputs,
                             std::byte* shared) const {
  return copies_.in(shared) + copy * copy_floats_ + pieces_ * sum_floats(panel.column) +
         inputs.begin / scheme_.inputs * sum_floats(panel.width);
}

void GradientTotals::take(int64_t slice, const Panel& panel, Range inputs, float* sum,
                          const Pointers& pointers, std::byte* shared) const {
  if (scheme_.copies() == 0) return deliver(panel, inputs, sum, pointers);
  if (slice < scheme_.copies()) {
    std::copy_n(sum, sum_floats(panel.width), place(slice, panel, inputs, shared));
    return;
  }
  float* const total = place(0, panel, inputs, shared);
  add_[panel.outputs.size()]({sum, 1, 0, total});
  if (slice + 1 == scheme_.order.slices) deliver(panel, inputs, total, pointers);
}

void GradientTotals::finish(const Pointers& pointers, const Team& team, std::byte* shared) const {
  if (scheme_.copies() < scheme_.order.slices) return;  // The last slice has delivered them.
  team.run(panels_.count() * pieces_, [&](int /*worker*/, Team::Tasks tasks) {
    for (int64_t task = 0; tasks.take(task);) {
      const Panel panel = panels_[task / pieces_];
      const Range inputs = nth_block(panels_.group_inputs, scheme_.inputs, task % pieces_);
      float* total = place(0, panel, inputs, shared);
      // One by one, as where slices take turns, so that both give the same bits.
      for (int64_t copy = 1; copy < scheme_.copies(); ++copy) {
        add_[panel.outputs.size()]({total + copy * copy_floats_, 1, 0, total});
      }
      deliver(panel, inputs, total, pointers);
    }
  });
}

void GradientTotals::deliver(const Panel& panel, Range inputs, float* sum,
                             const Pointers& pointers) const {
  if (unpack_) (*unpack_)(pointers.given_weights, panel, inputs, as_words(sum));
  if (!bias_ || inputs.begin > 0) return;
  for (int64_t i = 0; i < panel.outputs.size(); ++i) {
    write_value(bias_->at(pointers.bias_gradient, {}, panel.outputs.begin + i), bias_->type,
                sum[weight_floats(panel.width) + i]);
  }
}

}  // namespace tilefold::impl::conv

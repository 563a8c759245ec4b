#include "ops/conv/gradient/output_gradient.hpp"

namespace tilefold::impl::conv {

bool OutputGradient::is_usable(const Problem& problem, const Panels& panels,
                               const GradientPlan& plan) {
  const Strides& gradient = problem.tensors[0];
  if (!gradient.has_contiguous_channels()) return false;
  if (panels.converts_input || !problem.given_weights) return true;
  if (gradient.type != Type::f32) return false;

  // Awkward rows hurt only if they are read often, and sooner where vectors are short.
  const int64_t readers = plan.inputs * volume(problem.along_axes(&Axis::taps));
  const bool straddles_lines = panels.run > panels.lanes && panels.run % panels.lanes != 0;
  const int64_t few = panels.lanes < kLineFloats ? 28 : 64;
  return readers <= few || !(straddles_lines || crowds_l1(gradient.pixel[kWidth], panels.widest()));
}

OutputGradient::OutputGradient(const Problem& problem, const Panels& panels,
                               const GradientPlan& plan, const Target& target,
                               ScratchLayout& layout)
    : caller_(problem.tensors[0]),
      in_place_(is_usable(problem, panels, plan)),
      strides_(in_place_ ? problem.tensors[0] : Strides::dense(plan.order.block, panels.widest())) {
  if (in_place_) return;
  staged_ = layout.add<float>(volume(plan.order.block) * panels.widest());
  copy_ = {panels.run, panels.size, [&](int64_t channels) {
             return Copier(target, channels, caller_.runs(), strides_.runs(),
                           plan.order.block[kWidth]);
           }};
}

void* OutputGradient::stage(void* gradient, const Box& box, const Panel& panel,
                            std::byte* scratch) const {
  void* first = caller_.at(gradient, corner_of(box), panel.outputs.begin);
  if (in_place_) return first;
  for_each_row(at_origin(box), kEveryPlane, [&](const Point& row) {
    copy_[panel.outputs.size()](caller_.at(first, row),
                                staged_.in(scratch) + strides_.offset(row, 0), box[kWidth].size(),
                                box[kHeight].size(), panel.outputs.begin);
  });
  return staged_.in(scratch);
}

}  // namespace tilefold::impl::conv

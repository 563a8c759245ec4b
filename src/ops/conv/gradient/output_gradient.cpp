#include "ops/conv/gradient/output_gradient.hpp"

namespace tilefold::impl::conv {

bool OutputGradient::is_usable(const Problem& problem, const Panels& panels,
                               const GradientPlan& plan) {
  const Strides& gradient = problem.tensors[0];
  if (gradient.channel != 1) return false;
  if (panels.reduction == Reduction::window || !problem.given_weights) return true;
  // Rows that are far apart crowd into a few cache sets, which hurts if they are read often.
  const int64_t readers = plan.inputs * volume(problem.along_axes(&Axis::taps));
  return panels.run % panels.lanes == 0 && (gradient.pixel[kWidth] % 128 != 0 || readers < 32);
}

OutputGradient::OutputGradient(const Problem& problem, const Panels& panels,
                               const GradientPlan& plan, const Target& target,
                               ScratchLayout& layout)
    : in_place_(is_usable(problem, panels, plan)),
      strides_(in_place_ ? problem.tensors[0] : Strides::dense(plan.order.block, panels.widest())) {
  for (int i = 0; i < kAxes; ++i) {
    as_input_.axes[i].input = as_input_.axes[i].output = problem.axes[i].output;
  }
  as_input_.group_inputs = problem.output_channels();
  const Strides& caller = as_input_.input = problem.tensors[0];
  if (in_place_) return;
  staged_ = layout.add<float>(volume(plan.order.block) * panels.widest());
  copy_ = {panels.run, panels.size, [&](int64_t channels) {
             return Copier(
                 target, channels, {caller.pixel[kWidth], caller.channel, caller.pixel[kHeight]},
                 {strides_.pixel[kWidth], 1, strides_.pixel[kHeight]}, plan.order.block[kWidth]);
           }};
}

float* OutputGradient::stage(float* gradient, const Box& box, const Panel& panel,
                             std::byte* scratch) const {
  float* first = gradient + as_input_.input.offset(corner_of(box), panel.outputs.begin);
  if (in_place_) return first;
  for_each_row(at_origin(box), kEveryPlane, [&](const Point& row) {
    copy_[panel.outputs.size()](first + as_input_.input.offset(row, 0),
                                staged_.in(scratch) + strides_.offset(row, 0), box[kWidth].size(),
                                box[kHeight].size());
  });
  return staged_.in(scratch);
}

}  // namespace tilefold::impl::conv

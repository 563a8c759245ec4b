#include "ops/conv/gradient/output_gradient.hpp"

namespace tilefold::impl::conv {

bool OutputGradient::is_usable(const Problem& problem, const Panels& panels,
                               const GradientScheme& scheme) {
  const Strides& gradient = problem.tensors[0];
  if (!gradient.has_contiguous_channels() || scheme.order.sparse_panel > 0) return false;
  if (panels.converts_input || !problem.given_weights) return true;
  if (gradient.type != Type::f32) return false;

  // Awkward rows hurt only if they are read often, and sooner where vectors are short.
  const int64_t readers = scheme.inputs * volume(problem.along_axes(&Axis::taps));
  const bool straddles_lines = panels.run > panels.lanes && panels.run % panels.lanes != 0;
  const int64_t few = panels.lanes < kLineFloats ? 28 : 64;
  return readers <= few || !(straddles_lines || crowds_l1(gradient.pixel[kWidth], panels.widest()));
}

OutputGradient::OutputGradient(const Problem& problem, const Panels& panels,
                               const GradientScheme& scheme, const Target& target,
                               ScratchLayout& layout)
    : caller_(problem.tensors[0]),
      in_place_(is_usable(problem, panels, scheme)),
      strides_(in_place_ ? problem.tensors[0]
                         : Strides::dense(scheme.order.block, panels.widest())) {
  if (in_place_) return;
  staged_ = layout.add<float>(volume(scheme.order.block) * panels.widest());
  staging_ =
      Staging(caller_, strides_, {{panels.run, panels.size}}, scheme.order.block[kWidth], target);
}

void* OutputGradient::stage(void* gradient, const Box& box, const Panel& panel,
                            std::byte* scratch) const {
  void* first = caller_.at(gradient, corner_of(box), panel.outputs.begin);
  if (in_place_) return first;
  staging_.copy(first, staged_.in(scratch), extents_of(box), panel.outputs);
  return staged_.in(scratch);
}

}  // namespace tilefold::impl::conv

#include "ops/sum/sum.hpp"

#include <limits>

#include "ops/core/reduce_map/plan.hpp"

namespace tilefold::impl::sum {
namespace {

using reduce_map::Vecs;

// The plan for sums of no values, which are all the same.
class ConstantPlan final : public Plan {
 public:
  explicit ConstantPlan(float value) : Plan(1), value_(value) {}

  Explanation explain() const override { return {{"constant"}, "The input is empty."}; }

 private:
  void compute(const Run& run) const override {
    float value = value_;
    copy_elements({.data = &value, .shape = run.call.output.shape}, run.call.output);
  }

  float value_;
};

AxisSet summed_axes(const Shape& input, const Shape& output) {
  AxisSet axes;
  Shape expected = input;
  for (int i = 0; i < input.rank; ++i) {
    axes[i] = output[i] != input[i];
    if (axes[i]) expected.extents[i] = 1;
  }
  if (output != expected) {
    refuse("the output has shape ", output, ", but it must have the input's shape ", input,
           " with 1 on the axes that are summed");
  }
  return axes;
}

}  // namespace

Sum::Sum(bool is_mean, const Cpu& cpu) : Operation(cpu), is_mean_(is_mean) { share_plans(is_mean); }

std::unique_ptr<Plan> Sum::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  const AxisSet axes = summed_axes(call.input.shape, call.output.shape);
  const Roles roles(call);
  roles.require_writable_results();
  roles.for_each([](const Role& role) { require_real(*role.tensor, role.name); });
  if (call.input.shape.elements() == 0) {
    return std::make_unique<ConstantPlan>(is_mean_ ? std::numeric_limits<float>::quiet_NaN() : 0.F);
  }
  reduce_map::Round round{.reductions = {{reduce_map::Fold::sum}}};
  if (is_mean_) {
    const auto count = static_cast<float>(FlatAxes(call.input, axes).count());
    round.statistics = [=](const Vecs& sum, const Vecs&) { return Vecs{sum[0] / count}; };
  }
  return reduce_map::make_plan(call, axes, {&round, 1}, cpu);
}

}  // namespace tilefold::impl::sum

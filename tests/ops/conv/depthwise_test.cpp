// The kernels of depthwise layers with small windows, in both their layouts.
#include <set>

#include "ops/conv/planning/planner.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

using Depthwise = BackendTest;

reference::ConvAxis draw_depthwise_axis(int64_t longest, int64_t most_taps) {
  reference::ConvAxis axis{.input = draw(1, longest), .kernel = one_in(2) ? 3 : draw(1, most_taps)};
  axis.stride = draw(1, 2);
  axis.dilation = one_in(5) ? draw(2, 3) : 1;
  axis.padding = one_in(4) ? draw(0, axis.window() + 1) : axis.window() / 2;
  const int64_t after = one_in(4) ? draw(0, axis.window()) : axis.padding;
  axis.input = std::max(axis.input, axis.window() - axis.padding - after);
  axis.output = (axis.input + axis.padding + after - axis.window()) / axis.stride + 1;
  return axis;
}

// Many channels make several panels, and 256 of them crowd L1.
CaseSpec draw_depthwise_case() {
  CaseSpec spec = one_in(3) ? draw_real_case(false) : draw_case(false);
  const int64_t channels = one_in(8) ? draw_from({256, 270}) : draw(2, 20);
  spec.shape = {draw(1, 2), channels, channels, channels, {}};
  const bool is_wide = channels <= 20;
  spec.shape.axes = {draw_depthwise_axis(is_wide ? 150 : 30, 33)};
  if (!one_in(4)) {
    spec.shape.axes = {draw_depthwise_axis(is_wide ? 24 : 4, 7),
                       draw_depthwise_axis(is_wide ? 44 : 10, 7)};
  }
  spec.input = spec.output = draw_from({Order::channels_first, Order::channels_last});
  if (one_in(3)) spec.input = Order::channel_slice;
  for (CasePostOp& op : spec.post_ops) {
    op.order = spec.output;
    if (op.operand_shape.empty()) continue;
    op.operand_shape = one_in(2) ? reference::Shape{channels} : spec.shape.output();
  }
  return spec;
}

void expect_both_kernels(const std::set<std::string>& plans, bool has_enough_cases) {
  if (!has_enough_cases || !has_all_cases()) return;
  EXPECT_TRUE(plans.contains("direct depthwise"));
  EXPECT_TRUE(plans.contains("direct planar"));
}

TEST_P(Depthwise, IsExactUnderEveryPlan) {
  std::set<std::string> plans;
  check_property(is_native() ? 100 : 10, [&] {
    const Case data(draw_depthwise_case());
    const Cpu cpu = draw_small_cpu(GetParam());
    plans.insert(data.make_layer(cpu)->explain(data.call(1)).plan.name);
    return data.fault_of_plans(cpu, false, 2);
  });
  expect_both_kernels(plans, is_native());
}

// A lane that is read beside a row, or beside a window, must not reach any output.
TEST_P(Depthwise, GivesTheWindowKernelsBitsAndSpreadsNoNaN) {
  std::set<std::string> plans;
  check_property(is_native() ? 80 : 8, [&] {
    CaseSpec spec = draw_depthwise_case();
    spec.types = {};
    spec.post_ops.clear();
    const Case data(spec);
    reference::for_each_index(data.input().shape,
                              [&](const reference::Index& i) { data.input()[i] /= 3; });
    for (int i = 0; i < 8; ++i) plant_non_finite(data.input());
    const auto layer = data.make_layer(draw_small_cpu(GetParam()));
    const int workers = static_cast<int>(draw(1, 3));
    plans.insert(layer->explain(data.call(workers)).plan.name);
    const conv::DirectScheme rows{{1, 1, 1, 64}};
    return same_values(data.run(*layer, workers), data.run(*layer, {rows}))
               ? ""
               : "other bits: " + spec.text();
  });
  expect_both_kernels(plans, is_native());
}

TEST_P(Depthwise, GradientsAreExact) {
  std::set<std::string> plans;
  check_property(is_native() ? 100 : 10, [&] {
    CaseSpec spec = draw_depthwise_case();
    spec.types = {};
    const TrainingCase data(spec, draw_from({Pass::backward_data, Pass::backward_weights}),
                            draw_small_cpu(GetParam()));
    const int workers = static_cast<int>(draw(1, 3));
    plans.insert(data.layer().explain(data.call(workers)).plan.name);
    return data.fault(data.run(workers), false);
  });
  expect_both_kernels(plans, is_native());
}

// A long epilogue, prefetching and offsets past 32 bits each take registers. Generating code needs
// no such CPU.
TEST(DepthwiseKernels, HaveRegistersForTheirHardestCases) {
  check_property(60, [] {
    conv::Problem problem;
    problem.groups = 47;
    const Axis axis{
        .input = 127, .output = 63, .taps = draw_from({3, 5}), .stride = 2, .padding = 1};
    problem.axes[kWidth] = axis;
    problem.axes[kHeight] = one_in(3) ? axis.transposed() : axis;
    if (one_in(4)) problem.axes[kHeight] = {};
    const bool is_planar = one_in(2);
    const auto strides = [&] {
      constexpr int64_t kFar = (int64_t{1} << 32) + 1;
      return Strides{{0, 0, 128 * kFar, is_planar ? 1 : draw_from({kFar, problem.groups})},
                     is_planar ? kFar : 1,
                     draw_from({Type::f32, Type::bf16, Type::f16})};
    };
    problem.input = strides();
    problem.tensors = {strides(), strides()};
    problem.post_ops = {{draw_from({PostOpKind::relu, PostOpKind::swish, PostOpKind::gelu_erf}), 1},
                        {.kind = PostOpKind::prelu, .tensor = 1}};
    const Cpu cpu{.target = draw_generable({kAvx2, kAvx512, kNeon}), .tuning = {.l3_bytes = 1}};
    const auto plan = conv::make_plan(problem, conv::choose_scheme(problem, {}, cpu, 1), cpu);
    const std::string name = plan->explain().plan.name;
    return name == (is_planar ? "direct planar" : "direct depthwise") ? "" : name;
  });
}

ON_ALL_BACKENDS(Depthwise);

}  // namespace
}  // namespace tilefold::impl

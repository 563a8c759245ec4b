// Seeded random problems under every legal plan.
#include <cstring>
#include <map>

#include "api/explain.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

using Plans = BackendTest;

// Calls check(outputs, plan) for each plan, until one returns a fault.
template <class Check>
std::string for_each_plan(const Case& data, const Cpu& cpu, bool winograd, const Check& check) {
  const auto layer = data.make_layer(cpu, winograd);
  const int workers = static_cast<int>(draw(1, 3));
  const conv::Problem problem = layer->problem_of(data.call(workers));
  const conv::Menu menu{!winograd,
                        winograd ? conv::accurate_tiles(problem) : std::vector<conv::Tile>{}};
  for (conv::Plan plan : conv::candidate_plans(problem, menu, cpu, workers)) {
    plan.workers = static_cast<int>(draw(1, 3));  // Also where the planner would not bother.
    const std::string fault = check(data.run(*layer, plan), plan);
    if (fault.empty()) continue;
    const inspect::Candidate description = conv::describe(plan, problem, cpu);
    return description.name + ", " + description.details + ": " + fault;
  }
  return "";
}

std::string matches_reference(const Target& target, bool winograd) {
  const Case data(draw_case(winograd));
  return for_each_plan(
      data, draw_small_cpu(target), winograd,
      [&](const auto& outputs, const conv::Plan&) { return data.fault(outputs, winograd); });
}

TEST_P(Plans, DirectIsExact) {
  check_property(is_native() ? 400 : 40, [] { return matches_reference(GetParam(), false); });
}

TEST_P(Plans, WinogradIsClose) {
  check_property(is_native() ? 80 : 6, [] { return matches_reference(GetParam(), true); });
}

TEST_P(Plans, BlocksSchedulesAndWorkersLeaveTheBitsAlone) {
  check_property(is_native() ? 80 : 4, [] {
    const bool winograd = one_in(3);
    CaseSpec spec = draw_case(winograd);
    spec.post_ops.clear();
    const Case data(spec);
    // With thirds, every sum rounds, so any change in its order shows.
    cli::for_each_index(data.input().shape, [&](const cli::Index& i) { data.input()[i] /= 3; });
    std::map<int64_t, std::vector<float>> first_by_tile;
    return for_each_plan(data, draw_small_cpu(GetParam()), winograd,
                         [&](const auto& outputs, const conv::Plan& plan) {
                           const int64_t tile = winograd ? plan.winograd()->tile.positions() : 0;
                           return first_by_tile.try_emplace(tile, outputs).first->second == outputs
                                      ? ""
                                      : "other bits: " + spec.text();
                         });
  });
}

// Prefetching, a long epilogue and offsets past 32 bits each take integer registers.
TEST_P(Plans, EveryKernelHasRegistersForItsHardestCase) {
  for (const auto& [groups, inputs, outputs] :
       {std::array<int64_t, 3>{150, 1, 1}, {75, 2, 2}, {1, 600, 150}, {1, 600, 3}}) {
    conv::Problem problem;
    problem.groups = groups;
    problem.group_inputs = inputs;
    problem.group_outputs = outputs;
    problem.axes[conv::kHeight] =
        problem.axes[conv::kWidth] = {.input = 102, .output = 100, .taps = 3};
    problem.input = conv::Strides::dense(problem.along_axes(&conv::Axis::input), int64_t{1} << 31);
    problem.tensors = {problem.input, problem.input};
    problem.post_ops = {{PostOpKind::gelu_erf}, {.kind = PostOpKind::add, .tensor = 1}};
    const conv::Plan plan{conv::DirectPlan{{1, 1, 1, 28}}};
    EXPECT_NO_THROW(conv::Driver::make(problem, plan, {.target = GetParam(), .l2_bytes = 1 << 20}))
        << groups << " groups of " << outputs;
  }
}

// Only this many are packed by a generated kernel.
TEST_P(Plans, LargeWeightsArePackedFromAnyLayout) {
  check_property(is_native() ? 20 : 2, [] {
    CaseSpec spec{{1, 1, 0, draw(130, 200), std::vector<cli::ConvAxis>(2)}};
    for (cli::ConvAxis& each : spec.shape.axes) each.kernel = each.input = draw(1, 3);
    spec.shape.input_channels = 520 / spec.shape.axes[0].kernel / spec.shape.axes[1].kernel + 1;
    spec.weights = draw_from(
        {Order::channels_first, Order::channels_last, Order::every_other, Order::reversed});
    const Case data(spec);
    return data.fault(data.run(*data.make_layer({GetParam()}), {conv::DirectPlan{}}), false);
  });
}

TEST_P(Plans, AWrongValueIsNoticed) {
  const Case data(spec_3x3(1, 5, 7, 4));
  const auto layer = data.make_layer({GetParam()});
  std::vector<float> outputs = data.run(*layer, {conv::DirectPlan{}});
  EXPECT_EQ(data.fault(outputs, false), "");
  outputs.back() += 0.01F;
  EXPECT_NE(data.fault(outputs, false), "");
  EXPECT_NE(data.fault(outputs, true), "");
}

ON_ALL_BACKENDS(Plans);

}  // namespace
}  // namespace tilefold::impl

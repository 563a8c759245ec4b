// Seeded random problems under every legal plan.
#include <cstring>
#include <map>

#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"
#include "tests/support/random_post_op.hpp"

namespace tilefold::impl {
namespace {

using Plans = BackendTest;

std::string matches_reference(const Target& target, bool winograd) {
  return Case(draw_case(winograd)).fault_of_plans(draw_small_cpu(target), winograd);
}

TEST_P(Plans, DirectIsExact) {
  check_property(is_native() ? 400 : 40, [] { return matches_reference(GetParam(), false); });
}

TEST_P(Plans, WinogradIsClose) {
  check_property(is_native() ? 200 : 10, [] { return matches_reference(GetParam(), true); });
}

TEST_P(Plans, BlocksSchedulesAndWorkersLeaveTheBitsAlone) {
  check_property(is_native() ? 80 : 4, [] {
    const bool winograd = one_in(3);
    CaseSpec spec = draw_case(winograd);
    spec.post_ops.clear();
    const Case data(spec);
    // With thirds, every sum rounds, so any change in its order shows.
    reference::for_each_index(data.input().shape,
                              [&](const reference::Index& i) { data.input()[i] /= 3; });
    std::map<conv::Tile, std::vector<double>> first_by_tile;
    return data.for_each_plan(
        draw_small_cpu(GetParam()), winograd, [&](const auto& outputs, const conv::Scheme& scheme) {
          const conv::Tile tile = winograd ? scheme.winograd()->tile : conv::Tile{};
          return first_by_tile.try_emplace(tile, outputs).first->second == outputs
                     ? ""
                     : "other bits: " + spec.text();
        });
  });
}

// Each product is -0, and a short sum that may start with the first must still end as +0.
TEST_P(Plans, ASumOfNegativeZerosIsPositive) {
  check_property(is_native() ? 30 : 4, [] {
    const int64_t channels = draw(2, 40);
    CaseSpec spec = spec_3x3(1, channels, channels, draw(3, 9));
    if (one_in(2)) spec.shape.groups = channels;
    const int64_t taps = draw_from({1, 3});
    const int64_t padding = draw(0, taps / 2);
    for (reference::ConvAxis& axis : spec.shape.axes) {
      axis = {.input = axis.input,
              .output = axis.input + 2 * padding - taps + 1,
              .kernel = taps,
              .padding = padding};
    }
    spec.bias = false;
    const Case data(spec);
    reference::for_each_index(data.input().shape,
                              [&](const reference::Index& i) { data.input()[i] = 0; });
    reference::for_each_index(data.weights().shape,
                              [&](const reference::Index& i) { data.weights()[i] = -1; });
    return data.for_each_plan(
        {GetParam()}, false,
        [&](const auto& outputs, const conv::Scheme&) {
          return same_values(outputs, std::vector(outputs.size(), 0.0)) ? "" : spec.text();
        },
        2);
  });
}

// Prefetching, a long epilogue, shared tiles and offsets past 32 bits each take integer registers.
// Generating code needs no such CPU.
TEST(Kernels, HaveRegistersForTheirHardestCases) {
  check_property(300, [] {
    conv::Problem problem;
    const auto [groups, inputs, outputs] = draw_from<std::array<int64_t, 3>>(
        {{150, 1, 1}, {75, 2, 2}, {1, 640, 150}, {1, 640, 150}, {1, 600, 3}, {1, 3, 47}});
    problem.groups = groups;
    problem.group_inputs = inputs;
    problem.group_outputs = outputs;
    const int64_t width = draw_from({5, 14, 100, 333});
    const int64_t padding = draw(0, 1);
    problem.axes[kHeight] = problem.axes[kWidth] = {
        .input = width + 2 - 2 * padding, .output = width, .taps = 3, .padding = padding};
    problem.weight_type = draw_from({Type::f32, Type::bf16, Type::s8});
    problem.has_input_zero_points = problem.is_int8() && one_in(2);
    const auto strides = [&](int64_t channels, Type type) {
      return Strides::dense(problem.along_axes(&Axis::input),
                            one_in(2) ? channels : int64_t{1} << 32, type);
    };
    problem.input = strides(groups * inputs, problem.is_int8() ? Type::u8 : problem.weight_type);
    const Type type = draw_from({Type::f32, Type::bf16, Type::f16, Type::s8});
    problem.tensors = {strides(groups * outputs, type), strides(groups * outputs, type)};
    problem.post_ops = {{one_in(3) ? PostOpKind::relu : draw_post_op_kind(false), 0.5F, -0.5F},
                        {.kind = PostOpKind::prelu, .tensor = 1},
                        {.kind = PostOpKind::sum, .alpha = 2, .beta = 3}};
    problem.has_bias = !problem.is_int8() && one_in(2);
    Cpu cpu{.target = draw_generable(
                {kAvx2, kAvx2Vnni, kAvx512, kAvx512Bf16, kAmx, kAmx, kNeon, kNeonDot, kNeonBf16}),
            .tuning = {.l2_bytes = draw_from<int64_t>({256 << 10, 2 << 20})}};
    cpu.target.matrices_need_permission = false;  // The kernels are never run.
    conv::Menu menu;
    if (groups == 1 && outputs > 3 && one_in(3)) {
      problem.axes[kDepth] = {.input = 4, .output = 4, .taps = 3, .padding = 1};
      menu = {false, conv::tiles_for(problem)};
    }
    const std::vector<conv::Scheme> schemes = conv::candidate_schemes(problem, menu, cpu, 1);
    conv::make_plan(problem, schemes[draw(0, std::ssize(schemes) - 1)], cpu);  // Or it throws.
    return "";
  });
}

// Only weights this large are packed by a generated kernel.
TEST_P(Plans, LargeWeightsArePackedFromAnyLayout) {
  check_property(is_native() ? 20 : 2, [] {
    CaseSpec spec{{1, 1, 0, draw(130, 200), std::vector<reference::ConvAxis>(2)}};
    for (reference::ConvAxis& each : spec.shape.axes) each.kernel = each.input = draw(1, 3);
    spec.shape.input_channels = 520 / spec.shape.axes[0].kernel / spec.shape.axes[1].kernel + 1;
    spec.weights = draw_from(
        {Order::channels_first, Order::channels_last, Order::every_other, Order::reversed});
    const Case data(spec);
    return data.fault(data.run(*data.make_layer({GetParam()}), {conv::DirectScheme{}}), false);
  });
}

TEST_P(Plans, ASinglePixelSkipsItsZerosAndNothingElse) {
  check_property(is_native() ? 40 : 4, [] {
    CaseSpec spec = draw_case(false);
    spec.shape = {1, 1, draw(90, 300), draw(100, 200),
                  std::vector<reference::ConvAxis>(draw(1, 3))};
    spec.post_ops.clear();
    const Case data(spec);
    const int64_t kept = draw(1, 400);
    reference::for_each_index(data.input().shape, [&](const reference::Index& i) {
      if ((i[1] + 1) % kept != 0) data.input()[i] = i[1] % 2 == 0 ? 0.F : -0.F;
    });
    const bool finite_weights = !one_in(4);
    if (!finite_weights || one_in(3))
      plant_non_finite(finite_weights ? data.input() : data.weights());
    const auto layer = data.make_layer({.target = GetParam(), .tuning = {.l2_bytes = 32 << 10}});
    if (skips_zeros(*layer, data.call(1)) != finite_weights) {
      return std::string("the wrong plan");
    }
    return data.fault(data.run(*layer, static_cast<int>(draw(1, 3))), false);
  });
}

TEST_P(Plans, AWrongValueIsNoticed) {
  const Case data(spec_3x3(1, 5, 7, 4));
  const auto layer = data.make_layer({GetParam()});
  std::vector<double> outputs = data.run(*layer, {conv::DirectScheme{}});
  EXPECT_EQ(data.fault(outputs, false), "");
  outputs.back() += 0.01F;
  EXPECT_NE(data.fault(outputs, false), "");
  EXPECT_NE(data.fault(outputs, true), "");
}

ON_ALL_BACKENDS(Plans);

}  // namespace
}  // namespace tilefold::impl

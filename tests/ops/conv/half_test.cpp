// bf16 and f16: sums are f32, and the output is rounded once.
#include <algorithm>
#include <cmath>

#include "ops/conv/gradient/planner.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

using Halves = BackendTest;

TEST_P(Halves, DirectIsExactUnderEveryPlan) {
  check_property(is_native() ? 100 : 15, [] {
    const CaseSpec spec = draw_real_case(false);
    const Case data(spec);
    if (one_in(2)) {
      add_last_digit(data.input(), spec.types.input);
    } else {
      add_last_digit(data.weights(), spec.types.weights);
    }
    return data.fault_of_plans(draw_small_cpu(GetParam()), false);
  });
}

TEST_P(Halves, WinogradIsClose) {
  check_property(is_native() ? 25 : 3, [] {
    return Case(draw_real_case(true)).fault_of_plans(draw_small_cpu(GetParam()), true, 4);
  });
}

TEST_P(Halves, NonFiniteValuesReachOnlyTheOutputsThatReadThem) {
  check_property(is_native() ? 60 : 10, [] {
    const bool winograd = one_in(4);
    CaseSpec spec = draw_real_case(winograd);
    spec.post_ops.clear();
    const Case data(spec);
    plant_non_finite(!winograd && one_in(2) ? data.weights() : data.input());
    return data.fault_of_plans({GetParam()}, winograd, 2);
  });
}

TEST_P(Halves, BlocksAndWorkersLeaveTheBitsAlone) {
  check_property(is_native() ? 30 : 4, [] {
    CaseSpec spec = draw_case(false);
    spec.post_ops.clear();
    spec.types = {Type::bf16, Type::bf16, Type::f32};
    const Case data(spec);
    // With sizes so far apart, sums round, so any change in their order shows.
    int exponent = 0;
    reference::for_each_index(data.input().shape, [&](const reference::Index& i) {
      data.input()[i] = std::ldexp(data.input()[i], exponent = (exponent + 12) % 31);
    });
    std::vector<double> first;
    return data.for_each_plan(
        draw_small_cpu(GetParam()), false, [&](const auto& outputs, const conv::Scheme&) {
          if (first.empty()) first = outputs;
          return same_values(first, outputs) ? "" : "other bits: " + spec.text();
        });
  });
}

TEST_P(Halves, NewWeightsReplaceEveryForm) {
  check_property(is_native() ? 20 : 3, [] {
    const bool winograd = one_in(3);
    const CaseSpec spec = draw_real_case(winograd);
    const Case before(spec);
    reference::for_each_index(before.weights().shape,
                              [&](const reference::Index& i) { before.weights()[i] = 1; });
    const auto layer = before.make_layer({GetParam()}, winograd);
    before.run(*layer, 1);
    const Case after(spec);
    after.set_weights_of(*layer, static_cast<int>(draw(1, 3)));
    return after.fault(after.run(*layer, 1),
                       !layer->menu(layer->problem_of(after.call(1))).tiles.empty());
  });
}

ON_ALL_REAL_BACKENDS(Halves);

using Bf16Products = BackendTest;

// Matrix instructions beat FMAs on any CPU, so only the vector instructions for bf16 are avoided.
TEST_P(Bf16Products, GiveWayToFmasWhereTheCpuAvoidsThem) {
  CaseSpec spec = spec_3x3(1, 32, 16, 6);
  spec.types = {Type::bf16, Type::bf16, Type::bf16};
  for (const bool avoids : {false, true}) {
    Cpu cpu{GetParam()};
    cpu.tuning.avoids_bf16 = avoids;
    const bool wants_pairs = !avoids || cpu.target.has_matrices;

    const Case forward(spec);
    const auto layer = forward.make_layer(cpu, false);
    EXPECT_EQ(conv::Panels(layer->problem_of(forward.call(1)), cpu).product,
              wants_pairs ? Product::bf16 : Product::f32);
    EXPECT_EQ(forward.fault(forward.run(*layer, 1), false), "");

    const TrainingCase gradient(spec, Pass::backward_weights, cpu, conv::Algorithm::direct);
    const conv::GradientProblem problem =
        gradient.layer().gradient_problem_of(gradient.call(1), cpu);
    const auto plans =
        conv::candidate_gradient_schemes(problem, gradient.layer().menu(problem), cpu, 1);
    EXPECT_EQ(std::ranges::any_of(plans, [](const auto& plan) { return plan.order.in_pairs; }),
              wants_pairs);
    EXPECT_EQ(gradient.fault(gradient.run(1), false), "");
  }
}

ON_BACKENDS(Bf16Products, kAvx512Bf16.interpreted(), kAmx.interpreted(), kAvx512Bf16, kAmx,
            kNeonBf16);

}  // namespace
}  // namespace tilefold::impl

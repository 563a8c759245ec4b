// Plans that skip the zeros in their input give the bits of those that multiply them.
#include <bit>
#include <cmath>

#include "base/memory.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/sparse/gradient.hpp"
#include "ops/conv/sparse/scheme.hpp"
#include "reference/random.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

using SkippingZeros = BackendTest;
ON_ALL_BACKENDS(SkippingZeros);

// The tuning sways neither the cuts of a direct sum nor its order.
Cpu skipping_cpu(const Target& target, bool skips) {
  return {target,
          {.l1_bytes = draw_from({32, 48}) << 10,
           .l2_bytes = draw_from({512, 2048}) << 10,
           .load_cycles = skips ? 0.2 : 100}};
}

// A layer with enough channels and pixels to skip zeros, and with anything else at random.
CaseSpec draw_wide_case(int64_t most_products) {
  for (;;) {
    CaseSpec spec = one_in(4) ? draw_real_case(false) : draw_case(false);
    reference::ConvShape& shape = spec.shape;
    shape.groups = 1;
    shape.input_channels = one_in(6) ? draw(600, 2600) : draw(48, 260);
    shape.output_channels = one_in(2) ? 32 * draw(2, 8) : draw(48, 200);
    for (CasePostOp& op : spec.post_ops) {
      if (!op.operand_shape.empty()) op.operand_shape = shape.output();
    }
    const int64_t products = reference::element_count(shape.weights()) * shape.windows();
    if (shape.windows() >= 24 && 1'000'000 <= products && products <= most_products) return spec;
  }
}

// Leaves a share of the values, of which the rest become +0 or -0. With thirds, every sum rounds,
// so any change in its order shows. The first rows may stay dense.
void thin_out(const reference::View& tensor, double share, double scale = 1) {
  reference::Random random(draw(0, 999));
  const int64_t dense_rows = one_in(3) ? tensor.shape[2] / 4 : 0;
  reference::for_each_index(tensor.shape, [&](const reference::Index& i) {
    const bool stays = i[2] < dense_rows || random.next() * 0x1p-32 < share;
    tensor[i] *= stays ? static_cast<float>(scale / 3) : 0;
  });
}

TEST_P(SkippingZeros, KeepsTheBitsOfALayer) {
  int skipping = 0;
  const int cases = is_native() ? 40 : 2;
  check_property(cases, [&] {
    const CaseSpec spec = draw_wide_case(is_native() ? 60'000'000 : 1'500'000);
    const Case data(spec);
    thin_out(data.input(), double(draw(0, 5)) / 10);
    if (one_in(4)) plant_non_finite(data.input());
    std::vector<PostOpSetting> prologue;
    if (one_in(4)) prologue.push_back({PostOpKind::relu});
    const auto run = [&](bool skips) {
      const auto layer = data.make_layer(skipping_cpu(GetParam(), skips), false, prologue);
      const Call call = data.call(skips ? static_cast<int>(draw(1, 3)) : 1);
      skipping += int{skips_zeros(*layer, call)};
      return data.run(*layer, call.resources.executor.workers);
    };
    return same_values(run(true), run(false)) ? "" : "other bits: " + spec.text();
  });
  if (is_native() && has_all_cases()) {
    EXPECT_GT(skipping, cases / 2);
  }
}

// Only a block that skips a channel of zeros can get past a NaN among that channel's weights.
TEST_P(SkippingZeros, EachBlockChoosesByItsOwnData) {
  constexpr int64_t kPixels = 512;
  constexpr int64_t kInputs = 64;
  constexpr int64_t kOutputs = 128;
  std::vector weights(kOutputs * kInputs, 0.3F);
  const Shape filter{3, {kOutputs, kInputs, 1}};
  const auto shared = conv::share_weights(Tensor::dense(weights.data(), filter), {}, {GetParam()});
  const conv::Layer layer(shared, std::nullopt, {});
  *const_cast<Word*>(shared->packed().floats()) = std::bit_cast<Word>(std::nanf(""));

  const auto first_and_last = [&](int64_t dense_pixels) {
    std::vector<float> x(kPixels * kInputs);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      x[i] = i % kInputs == 1 || (i % kInputs > 0 && i / kInputs < dense_pixels) ? 1 : 0;
    }
    std::vector<float> y(kPixels * kOutputs);
    layer.run({.input = Tensor::dense(x.data(), {3, {1, kInputs, kPixels}}, 1),
               .output = Tensor::dense(y.data(), {3, {1, kOutputs, kPixels}}, 1)});
    return std::vector<double>{y[0], y[(kPixels - 1) * kOutputs]};
  };
  const double nan = std::nan("");
  EXPECT_TRUE(same_values(first_and_last(0), {0.3F, 0.3F}));
  EXPECT_TRUE(same_values(first_and_last(kPixels / 6), {nan, 0.3F}));
  EXPECT_TRUE(same_values(first_and_last(kPixels), {nan, nan}));
}

// A product that is flushed to -0 and then meets a 0 ends as +0, whether or not that is skipped.
TEST_P(SkippingZeros, LeavesNoMinusZero) {
  const CaseSpec spec{{1, 1, 64, 128, {{.input = 128, .output = 128, .kernel = 1}}}, false};
  const Case data(spec);
  reference::for_each_index(data.input().shape, [&](const reference::Index& i) {
    data.input()[i] = i[1] == 0 ? -1e-30F : i[1] == 1 && i[2] % 2 == 1 ? 1 : 0;
  });
  reference::for_each_index(data.weights().shape, [&](const reference::Index& i) {
    data.weights()[i] = i[1] == 0 ? 1e-30F : 1;
  });
  const auto layer = data.make_layer({GetParam()});
  ASSERT_TRUE(skips_zeros(*layer, data.call(1)));
  EXPECT_TRUE(same_values({data.run(*layer, 1)[0]}, {0}));
}

TEST_P(SkippingZeros, KeepsTheBitsOfTrainingsDataPasses) {
  check_property(is_native() ? 16 : 1, [&] {
    CaseSpec spec = draw_wide_case(is_native() ? 30'000'000 : 1'500'000);
    spec.types.bias = spec.types.output = spec.types.input;
    const Pass pass = one_in(2) ? Pass::forward : Pass::backward_data;
    const TrainingCase data(spec, pass, skipping_cpu(GetParam(), true), conv::Algorithm::direct);
    thin_out(data.factors()[0], 0.2);
    const Cpu dense = skipping_cpu(GetParam(), false);
    conv::Problem problem = data.layer().problem_of(data.call(1));
    if (one_in(4)) {
      plant_non_finite(data.factors()[1]);
      problem.finite_weights = false;
    }
    const auto plan = conv::make_plan(problem, conv::choose_scheme(problem, {}, dense, 1), dense);
    return same_values(data.run(static_cast<int>(draw(1, 3))), data.run(*plan, 1))
               ? ""
               : "other bits: " + spec.text();
  });
}

TEST_P(SkippingZeros, KeepsTheBitsOfAWeightGradient) {
  check_property(is_native() ? 16 : 1, [&]() -> std::string {
    const int64_t stride = draw(1, 2);
    const int64_t size = is_native() ? draw(12, 24) : 12;
    const reference::ConvAxis axis{size * stride, size, 1, stride};
    CaseSpec spec = draw_case(false);
    // Under a million products, no layer looks for zeros.
    const int64_t inputs = std::max<int64_t>(64, 512 / GetParam().lanes);
    spec.shape = {is_native() ? draw(1, 4) : 1,
                  1,
                  draw(inputs, is_native() ? 300 : inputs),
                  GetParam().lanes * draw_from({14, 16, 18}),
                  {axis, axis}};
    const Cpu cpu = skipping_cpu(GetParam(), true);
    const TrainingCase data(spec, Pass::backward_weights, cpu);
    const bool underflows = one_in(3);
    thin_out(data.factors()[0], 0.2, underflows ? 0x1p-64 : 1);
    if (underflows) thin_out(data.factors()[1], 1, 0x1p-64);
    if (one_in(3)) plant_non_finite(data.factors()[1]);

    const conv::GradientProblem problem = data.layer().gradient_problem_of(data.call(1), cpu);
    const conv::GradientScheme scheme = conv::choose_gradient_scheme(problem, {}, cpu, 1);
    std::optional sparse = conv::sparse_gradient(problem, scheme, cpu);
    if (!sparse) return "no sparse scheme: " + spec.text();
    const int workers = sparse->scheme.workers = static_cast<int>(draw(1, 3));
    const std::vector dense = data.run(*conv::make_plan(problem, scheme, cpu), 1);
    const auto plan = conv::make_plan(sparse->problem, sparse->scheme, cpu);
    return same_values(data.run(*plan, workers), dense) && same_values(data.run(workers), dense)
               ? ""
               : "other bits: " + spec.text();
  });
}

// Only the plans that skip zeros must look at unpadded weights, and give up on one that is NaN.
TEST_P(SkippingZeros, TrainingSkipsThemOnlyIfThereAreEnough) {
  const CaseSpec spec{{1, 1, 128, 128, {{.input = 64, .output = 64, .kernel = 1}}}};
  for (const Pass pass : {Pass::forward, Pass::backward_data}) {
    const TrainingCase data(spec, pass, {GetParam()});
    data.factors()[1][{}] = std::nanf("");
    const conv::Problem problem = data.layer().problem_of(data.call(1));
    const Cpu& cpu = data.layer().cpu();
    const auto plan = conv::make_plan(problem, conv::choose_scheme(problem, {}, cpu, 1), cpu);
    const reference::View input = data.factors()[0];
    EXPECT_TRUE(data.layer().run_with(*plan, data.call(1)));
    reference::for_each_index(input.shape, [&](const reference::Index& i) { input[i] = 0; });
    EXPECT_FALSE(data.layer().run_with(*plan, data.call(1)));
    EXPECT_TRUE(std::isnan(data.run(1)[0]));
  }
}

TEST(ZeroSampler, SendsOnlySparseInputsToTheSparseWeightGradient) {
  const CaseSpec spec{{2, 1, 128, 256, {{.input = 200, .output = 200, .kernel = 1}}}};
  const TrainingCase data(spec, Pass::backward_weights, host_cpu());
  const auto makes_a_plan = [&] {
    const int64_t before = plan_bytes_made();
    data.run(1);
    return plan_bytes_made() != before;
  };
  data.run(1);
  const reference::View input = data.factors()[0];
  EXPECT_FALSE(makes_a_plan());
  reference::for_each_index(input.shape, [&](const reference::Index& i) {
    if (i[1] % 8 > 0) input[i] = 0;
  });
  EXPECT_TRUE(makes_a_plan());
  EXPECT_TRUE(skips_zeros(data.layer(), data.call(1)));
}

// A layer that follows a ReLU may count on zeros, where Winograd gains little.
TEST(SparsePlanning, PrefersSkippingToWinogradOnlyForSmallImages) {
  const auto is_winograd = [](int64_t channels, int64_t size, bool follows_relu) {
    conv::Problem problem;
    problem.group_inputs = problem.group_outputs = channels;
    problem.axes[kHeight] = problem.axes[kWidth] = {size, size, 3, 1, 1, 1};
    problem.stores_tiles = false;
    problem.follows_relu = follows_relu;
    problem = conv::in_plain_form(problem);
    const conv::Menu menu{true, conv::legal_tiles(problem)};
    const Cpu cpu{kAvx2, {.load_cycles = 0.58}};
    return conv::choose_scheme(problem, menu, cpu, 1).winograd() != nullptr;
  };
  EXPECT_TRUE(is_winograd(256, 8, false));
  EXPECT_FALSE(is_winograd(256, 8, true));
  EXPECT_TRUE(is_winograd(128, 56, true));
}

}  // namespace
}  // namespace tilefold::impl

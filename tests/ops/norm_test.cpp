// Layer and RMS norms, and the coefficients of the others, against their formula in f64.
#include "base/rounding.hpp"
#include "ops/norm/coefficients.hpp"
#include "ops/norm/layer_norm.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/reduction_trial.hpp"

namespace tilefold::impl::norm {
namespace {

struct NormTrial {
  ReductionTrial trial;
  float epsilon = 1e-5F;
  bool scales = true;
  bool shifts = true;
  std::string plan{};  // The plan that must run, if it is given.

  static float scale_of(int64_t i) { return 0.5F + float(i % 7) / 4; }
  static float shift_of(int64_t i) { return float(i % 5) / 3 - 1; }

  ReductionTrial::Outcome run(const Operation& norm, const Shape& parameters) const {
    const LaidTensor scale(parameters, {}, trial.edge);
    const LaidTensor shift(parameters, {}, trial.edge);
    for (int64_t i = 0; i < parameters.elements(); ++i) {
      write_value(scale.elements()[i], Type::f32, scale_of(i));
      write_value(shift.elements()[i], Type::f32, shift_of(i));
    }
    Call call;
    if (scales) call.weights = scale.tensor();
    if (shifts) call.bias = shift.tensor();
    auto outcome = trial.run(norm, norm.output_shape(trial.shape), call);
    if (!plan.empty() && outcome.plan != plan) outcome.fault = concat("the plan is ", outcome.plan);
    return outcome;
  }

  // Checks the bound that docs/accuracy.md states. Element i belongs to sets[i], and takes the
  // scale and the shift number parameters[i].
  std::string judge(const ReductionTrial::Outcome& outcome, const std::vector<int64_t>& sets,
                    const std::vector<int64_t>& parameters, bool subtracts_mean, Type type) const {
    const std::vector<float>& x = outcome.input;
    std::vector<double> means(sets.back() + 1);
    std::vector<double> variances(means.size());
    const double count = double(x.size()) / double(means.size());
    for (size_t i = 0; subtracts_mean && i < x.size(); ++i) means[sets[i]] += x[i];
    for (double& mean : means) mean /= count;
    for (size_t i = 0; i < x.size(); ++i)
      variances[sets[i]] += std::pow(x[i] - means[sets[i]], 2) / count;
    for (size_t i = 0; i < x.size(); ++i) {
      const double variance = variances[sets[i]];
      const double z = (x[i] - means[sets[i]]) / std::sqrt(variance + epsilon);
      const double scale = scales ? scale_of(parameters[i]) : 1;
      const double want = z * scale + (shifts ? shift_of(parameters[i]) : 0);
      const double size = std::abs(z) + std::sqrt(std::fmin(1, variance / epsilon));
      const double rounding = variance == 0 ? 0 : 0x1p-24 * std::abs(want);
      const double bound = 2e-6 * scale * size + 2 * rounding + storage_error(want, type);
      const double got = outcome.output[i];
      if (std::isnan(want) ? !std::isnan(got) : !(std::abs(got - want) <= bound)) {
        return concat(trial.shape, " by ", outcome.plan, " of spread ", int(trial.spread), " at ",
                      trial.magnitude, ": element ", i, " is ", got, ", but truly ", want);
      }
    }
    return outcome.fault;
  }

  std::string layer_fault(Range axes, bool subtracts_mean, const Target& target) const {
    Shape row{int(axes.size())};
    std::copy_n(trial.shape.extents.begin() + axes.begin, row.rank, row.extents.begin());
    return judge(run(LayerNorm(axes, subtracts_mean, epsilon, prefetching_cpu(target)), row),
                 indices_without(trial.shape, axes_in(axes)),
                 indices_without(trial.shape, ~axes_in(axes)), subtracts_mean,
                 trial.in_place ? trial.from.type : trial.to.type);
  }

  std::string group_fault(int64_t groups, const Target& target) const {
    const int64_t channels = trial.shape[1];
    auto outcome = run(Coefficients(groups, epsilon, prefetching_cpu(target)), {1, {channels}});
    const std::vector<float> terms(outcome.output.begin(), outcome.output.end());
    const size_t plane = terms.size() / 3;
    std::vector<int64_t> sets = indices_without(trial.shape, ~axes_in({0, 2}));
    outcome.output.resize(sets.size());
    for (size_t i = 0; i < sets.size(); ++i) {
      const float* const its = &terms[sets[i]];
      outcome.output[i] = fused(outcome.input[i] - its[0], its[plane], its[2 * plane]);
      if (groups > 0) sets[i] /= channels / groups;
    }
    return judge(outcome, sets, indices_without(trial.shape, ~axes_in({1, 2})), true, Type::f32);
  }

  // Tiny data has tiny results, unless epsilon is 0.
  static NormTrial drawn(const Shape& shape) {
    NormTrial norm{ReductionTrial::drawn(shape), draw_from({1e-5F, 1e-12F, 0.F}), !one_in(4),
                   !one_in(4)};
    ReductionTrial& trial = norm.trial;
    if (trial.from.type != Type::f16) trial.magnitude = draw_from({1.F, 1.F, 1e30F, 1e-24F});
    return norm;
  }
};

using Norms = BackendTest;
ON_ALL_STORING_BACKENDS(Norms);

TEST_P(Norms, OverAxesMatchTheFormulaWithTheSameBitsInEveryLayout) {
  check_property(is_native() ? 400 : 30, [] {
    NormTrial norm = NormTrial::drawn(ReductionTrial::drawn_shape(1, 4000));
    norm.trial.in_place = norm.trial.from.lay < Lay::repeated && one_in(4);
    const int64_t first = draw(0, norm.trial.shape.rank - 1);
    return norm.layer_fault({first, draw(first + 1, norm.trial.shape.rank)}, !one_in(3),
                            GetParam());
  });
}

TEST_P(Norms, OverGroupsMatchTheFormulaWithTheSameBitsInEveryLayout) {
  check_property(is_native() ? 400 : 30, [] {
    NormTrial norm = NormTrial::drawn(ReductionTrial::drawn_shape(2, 4000));
    norm.trial.to = {};
    const int64_t groups = one_in(3) ? 0 : std::gcd(norm.trial.shape[1], draw(1, 12));
    return norm.group_fault(groups, GetParam());
  });
}

TEST_P(Norms, TakeTheLargestFloats) {
  for (const Spread spread : {Spread::ordinary, Spread::spike, Spread::constant}) {
    NormTrial norm{{.shape = {3, {2, 3, 200}}, .spread = spread, .magnitude = 3e38F}};
    for (const bool subtracts_mean : {false, true})
      EXPECT_EQ(norm.layer_fault({2, 3}, subtracts_mean, GetParam()), "");
    norm.trial.magnitude = 3e37F;
    EXPECT_EQ(norm.group_fault(0, GetParam()), "");
  }
}

TEST_P(Norms, RefuseWhatDoesNotFit) {
  const Cpu cpu{GetParam()};
  const Tensor x = Tensor::dense(nullptr, {3, {2, 6, 5}});
  const Tensor terms = Tensor::dense(nullptr, {3, {3, 2, 6}});
  const Tensor four = Tensor::dense(nullptr, {1, {4}});
  EXPECT_THROW(Coefficients(0, -1, cpu), InvalidArgument);
  EXPECT_THROW(Coefficients(4, 0, cpu).prepare({.input = x, .output = terms}), InvalidArgument);
  EXPECT_THROW(Coefficients(3, 0, cpu).prepare({.input = x, .output = x}), InvalidArgument);
  EXPECT_THROW(Coefficients(3, 0, cpu).prepare({.input = x, .output = terms, .bias = four}),
               InvalidArgument);
  EXPECT_THROW(LayerNorm({2, 4}, true, 0, cpu).prepare({.input = x, .output = x}), InvalidArgument);
  EXPECT_THROW(LayerNorm({2, 3}, true, 0, cpu).prepare({.input = x, .output = x, .weights = four}),
               InvalidArgument);
}

TEST_P(Norms, TakeEmptyTensors) {
  const Tensor x = Tensor::dense(nullptr, {3, {1, 2, 0}});
  std::array<float, 6> terms{};
  LayerNorm({2, 3}, true, 1, {GetParam()}).run({.input = x, .output = x});
  Coefficients(0, 0.25F, {GetParam()})
      .run({.input = x, .output = Tensor::dense(terms.data(), {3, {3, 1, 2}})});
  EXPECT_EQ(terms, (std::array<float, 6>{0, 0, 2, 2, 0, 0}));
}

// Offsets past 32 bits take integer registers. Generating code needs no such CPU, and no memory.
TEST(NormKernels, HaveRegistersForTheirHardestCases) {
  check_property(100, [] {
    const Cpu cpu = prefetching_cpu(draw_generable({kAvx2, kAvx512, kAvx512Bf16, kNeon}));
    const Shape shape{3, {3, draw_from({37, 600, 300001}), draw_from({37, 600, 300001})}};
    const int inner = int(draw(1, 2));
    const auto far_apart = [&] {
      Tensor tensor{nullptr,
                    shape,
                    {int64_t{1} << 48, int64_t{1} << 29, int64_t{1} << 29},
                    draw_from({Type::f32, Type::bf16, Type::f16})};
      tensor.strides[inner] = 1;
      return tensor;
    };
    const Tensor row = Tensor::dense(nullptr, {1, {shape[1]}});
    Call call{.input = far_apart(), .output = far_apart(), .weights = row, .bias = row};
    LayerNorm({1, 2}, one_in(2), 0, cpu).plan_for(call);  // Or it throws.
    call.output = Tensor::dense(nullptr, {3, {3, 3, shape[1]}});
    Coefficients(0, 0, cpu).plan_for(call);
    return "";
  });
}

// The interpreter has the same plans, and would be slow.
using LargeNorms = BackendTest;
ON_NATIVE_BACKENDS(LargeNorms);

TEST_P(LargeNorms, OverAxesTakeEachKindOfPlan) {
  const Form last{Lay::last};
  const Form half{Lay::first, Type::bf16};
  for (const auto& [plan, axes, trial] :
       std::initializer_list<std::tuple<const char*, Range, ReductionTrial>>{
           {"along rows", {1, 2}, {{4, {1, 96, 15, 15}}, last, last, Spread::offset}},
           {"across rows", {1, 2}, {{4, {1, 96, 15, 15}}, {}, {}, Spread::offset}},
           {"along rows staged", {1, 4}, {{4, {2, 19, 15, 15}}, last, last, Spread::spike}},
           {"along rows shared", {0, 1}, {{1, {270001}}, {}, {}, Spread::nearly_constant, 1e20F}},
           {"along rows shared", {0, 1}, {{1, {270001}}, {}, half, Spread::offset}},
           {"along rows staged shared",
            {0, 2},
            {{2, {301, 901}}, {Lay::sliced}, {}, Spread::spike}},
           {"across rows shared", {0, 1}, {{2, {15001, 19}}, {}, {}, Spread::offset}}}) {
    EXPECT_EQ((NormTrial{.trial = trial, .plan = plan}.layer_fault(axes, true, GetParam())), "");
  }
}

TEST_P(LargeNorms, OverGroupsAreCutIntoBandsAndSlices) {
  const ReductionTrial wide{{3, {1, 270, 1100}}, {Lay::last}, {}, Spread::offset};
  EXPECT_EQ((NormTrial{.trial = wide, .plan = "moments"}.group_fault(27, GetParam())), "");
  const ReductionTrial large{{4, {2, 2, 261, 263}}, {Lay::sliced}, {}, Spread::ramp};
  EXPECT_EQ((NormTrial{.trial = large, .plan = "moments staged"}.group_fault(0, GetParam())), "");
}

// Half of the pixels are 1 above a million, and half are 1 below.
TEST_P(LargeNorms, StayAccurateOverHundredsOfMillionsOfValues) {
  constexpr int64_t kChannels = 64;
  std::vector<float> row(1000 * kChannels);
  for (size_t i = 0; i < row.size(); ++i) row[i] = i < row.size() / 2 ? 1e6F + 1 : 1e6F - 1;
  std::vector<float> terms(3 * kChannels);
  Coefficients(1, 0, {GetParam()})
      .run({.input = {row.data(), {4, {1, kChannels, 3200, 1000}}, {0, 1, 0, kChannels}},
            .output = Tensor::dense(terms.data(), {3, {3, 1, kChannels}})});
  EXPECT_EQ(terms[0], 1e6F);
  EXPECT_NEAR(terms[kChannels], 1, 2e-7);
  EXPECT_NEAR(terms[2 * kChannels], 0, 2e-7);
}

}  // namespace
}  // namespace tilefold::impl::norm

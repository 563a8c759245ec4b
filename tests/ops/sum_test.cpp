// Sums and means against their formula in f64.
#include "ops/sum/sum.hpp"

#include "tests/support/backends.hpp"
#include "tests/support/reduction_trial.hpp"

namespace tilefold::impl::sum {
namespace {

std::string sum_fault(const ReductionTrial& trial, AxisSet axes, bool is_mean, const Target& target,
                      const std::string& plan = {}) {
  Shape reduced = trial.shape;
  for (int i = 0; i < reduced.rank; ++i) reduced.extents[i] = axes[i] ? 1 : reduced[i];
  const auto outcome = trial.run(Sum(is_mean, prefetching_cpu(target)), reduced);
  if (!plan.empty() && outcome.plan != plan) return concat("the plan is ", outcome.plan);

  const double share = is_mean ? double(reduced.elements()) / double(trial.shape.elements()) : 1;
  const std::vector<int64_t> rows = indices_without(trial.shape, axes);
  std::vector<double> sums(reduced.elements());
  std::vector<double> sizes(sums.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    sums[rows[i]] += share * outcome.input[i];
    sizes[rows[i]] += share * std::abs(outcome.input[i]);
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    const double got = outcome.output[i];
    const bool overflows =
        trial.to.type == Type::f16 && std::abs(sums[i]) > 65504 && std::isinf(got);
    const bool is_right = std::isfinite(sums[i])
                              ? overflows || std::abs(got - sums[i]) <=
                                                 2e-6 * sizes[i] + storage_error(got, trial.to.type)
                              : got == sums[i] || (std::isnan(got) && std::isnan(sums[i]));
    if (!is_right) return concat(trial.shape, ": sum ", i, " is ", got, ", but truly ", sums[i]);
  }
  return outcome.fault;
}

using Sums = BackendTest;
ON_ALL_STORING_BACKENDS(Sums);

TEST_P(Sums, MatchTheFormulaWithTheSameBitsInEveryLayout) {
  check_property(is_native() ? 300 : 40, [] {
    const auto trial = ReductionTrial::drawn(ReductionTrial::drawn_shape(0, 5000));
    return sum_fault(trial, draw(0, (1 << trial.shape.rank) - 1), one_in(2), GetParam());
  });
}

TEST_P(Sums, OfNothingAreZeroAndTheirMeansNaN) {
  std::array<float, 2> result{1, 1};
  const Call call{.input = Tensor::dense(nullptr, {2, {2, 0}}),
                  .output = Tensor::dense(result.data(), {2, {2, 1}})};
  Sum(false, {GetParam()}).run(call);
  EXPECT_EQ(result, (std::array<float, 2>{}));
  Sum(true, {GetParam()}).run(call);
  EXPECT_TRUE(std::isnan(result[0]) && std::isnan(result[1]));
}

TEST_P(Sums, RefuseAnOutputOfAnotherShape) {
  for (const Shape& shape : {Shape{2, {2, 2}}, Shape{1, {2}}}) {
    const Call call{.input = Tensor::dense(nullptr, {2, {2, 3}}),
                    .output = Tensor::dense(nullptr, shape)};
    EXPECT_THROW(Sum(false, {GetParam()}).prepare(call), InvalidArgument);
  }
}

using LargeSums = BackendTest;
ON_NATIVE_BACKENDS(LargeSums);

TEST_P(LargeSums, TakeEachKindOfPlan) {
  const Shape image{4, {1, 19, 131, 117}};
  const AxisSet pixels = axes_in({2, 4});
  const Target& target = GetParam();
  EXPECT_EQ(sum_fault({image, {Lay::last}}, pixels, true, target, "across rows shared"), "");
  EXPECT_EQ(sum_fault({image}, pixels, true, target, "along rows"), "");
  EXPECT_EQ(
      sum_fault({image, {Lay::sliced}}, axes_in({0, 4}), false, target, "along rows staged shared"),
      "");
  EXPECT_EQ(
      sum_fault({{3, {2, 601, 49}}, {Lay::last}}, axes_in({2, 3}), true, target, "across rows"),
      "");
}

// One accumulator would stop growing at a twentieth of this.
TEST_P(LargeSums, StayAccurateOverHundredsOfMillionsOfValues) {
  std::vector<float> row(20000, 0.7F);
  float mean = 0;
  Sum(true, {GetParam()})
      .run({.input = {row.data(), {2, {15000, 20000}}, {0, 1}},
            .output = Tensor::dense(&mean, {2, {1, 1}})});
  EXPECT_NEAR(mean, 0.7, 1e-6);
}

}  // namespace
}  // namespace tilefold::impl::sum

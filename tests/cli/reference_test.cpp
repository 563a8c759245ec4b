#include "reference/conv.hpp"

#include <cmath>
#include <limits>

#include "support.hpp"

namespace tilefold::cli {
namespace {

Expected after(const std::vector<ReferencePostOp>& post_ops, double sum, double slack = 0) {
  return ConvReference{.post_ops = post_ops}.finish({}, Expected::around(sum, slack));
}

TEST(Reference, MatchesAWorkedExample) {
  std::vector<float> input = {1, 2, 3, 4, 10, 20, 30, 40};
  std::vector<float> weights = {1, 100, 2, -1};
  std::vector<float> bias = {0.5F, 0};
  const ConvAxis axis{
      .input = 4, .output = 2, .kernel = 2, .stride = 2, .dilation = 2, .padding = 1};
  const ConvReference reference{
      .shape = {.groups = 2, .input_channels = 2, .output_channels = 2, .axes = {axis}},
      .input = {input.data(), {1, 2, 4}, {8, 4, 1}},
      .weights = {weights.data(), {2, 1, 2}, {2, 2, 1}},
      .bias = {bias.data(), {2}, {1}}};
  std::vector<double> sums;
  for_each_index(reference.shape.output(),
                 [&](const Index& i) { sums.push_back(reference.sum(i)); });
  EXPECT_THAT(sums, ElementsAre(200.5, 402.5, -20, 0));

  weights[0] = NAN;  // It meets only padding in the first output.
  EXPECT_TRUE(std::isnan(reference.sum({0, 0, 0})));
}

TEST(Reference, PostOpsHaveTheirKnownValues) {
  for (const auto& [op, value] : std::vector<std::pair<ReferencePostOp, double>>{
           {{TILEFOLD_POST_RELU, 0.25F}, -0.25},
           {{TILEFOLD_POST_ELU, 2}, -1.2642411},
           {{TILEFOLD_POST_GELU_ERF}, -0.1586553},
           {{TILEFOLD_POST_GELU_TANH}, -0.1588080},
           {{TILEFOLD_POST_SWISH, 1}, -0.2689414},
           {{TILEFOLD_POST_HARDSWISH, 0.25F, 0.5F}, -0.25},
           {{TILEFOLD_POST_MISH}, -0.3034015},
           {{TILEFOLD_POST_SOFT_RELU, 2}, 0.0634640},
           {{TILEFOLD_POST_POW, 2, 3}, -2},
           {{TILEFOLD_POST_ERF}, -0.8427008},
           {{TILEFOLD_POST_SIN}, -0.8414710},
           {{TILEFOLD_POST_COS}, 0.5403023},
       }) {
    EXPECT_NEAR(after({op}, -1).value, value, 1e-7) << op.kind;
  }
}

TEST(Reference, ExactStepsGetNoTolerance) {
  const Expected exact = after({{TILEFOLD_POST_LINEAR, 2, 1}, {TILEFOLD_POST_RELU, 0.5F}}, -3);
  EXPECT_EQ(exact.low, -2.5);
  EXPECT_EQ(exact.high, -2.5);
}

TEST(Reference, ApproximationsGetAFewUnits) {
  const Expected e = after({{TILEFOLD_POST_EXP}}, 1);
  EXPECT_TRUE(e.admits(2.718283F));
  EXPECT_FALSE(e.admits(2.718290F));
  EXPECT_FALSE(e.admits(NAN));
}

TEST(Reference, SlackIsCarriedThroughPostOps) {
  EXPECT_TRUE(after({{TILEFOLD_POST_LINEAR, 100}}, 1, 0.01).admits(100.9F));
  EXPECT_FALSE(after({{TILEFOLD_POST_RELU}}, -1, 0.01).admits(1e-9F));
  EXPECT_TRUE(after({{TILEFOLD_POST_SQRT}}, 0.001, 0.01).admits(NAN));
  EXPECT_FALSE(after({{TILEFOLD_POST_RELU}, {TILEFOLD_POST_SQRT}}, 0.001, 0.01).admits(NAN));
}

TEST(Reference, NonFiniteValuesMustMatch) {
  const Expected nan = after({{TILEFOLD_POST_SQRT}, {TILEFOLD_POST_CLIP, 0, 6}}, -1);
  EXPECT_TRUE(nan.admits(NAN));
  EXPECT_FALSE(nan.admits(0));
  const Expected infinity = after({{TILEFOLD_POST_LOG}}, 0);
  EXPECT_TRUE(infinity.admits(-INFINITY));
  EXPECT_FALSE(infinity.admits(std::numeric_limits<float>::lowest()));
}

}  // namespace
}  // namespace tilefold::cli

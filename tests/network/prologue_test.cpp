// Which maps become the prologue of the convolution that reads them, and which keep their pass.
#include <gtest/gtest.h>

#include "tests/network/judge.hpp"

namespace tilefold::graphs {
namespace {

class Prologue : public testing::Test {
 protected:
  // Whether the map is fused into the last node. Either way, the results must be right.
  bool is_fused(Id map, Id last) const {
    Graph whole = g;
    whole.output(last);
    const Trial trial(whole);
    EXPECT_EQ(fault_of(trial), "") << trial.text();
    EXPECT_EQ(difference(trial.run({.layouts = 7}), trial.run()), "") << trial.text();
    return trial.is_absorbed(trial.steps(), map);
  }

  bool is_fused_into(Id map, const ConvSpec& spec) { return is_fused(map, g.conv(map, spec)); }

  Graph g;
  Id x = g.input({2, 8, 5, 6});
};

TEST_F(Prologue, ServesEveryKindOfLayer) {
  const Id y = g.relu(g.norm(x, TILEFOLD_NORM_INSTANCE));
  EXPECT_TRUE(is_fused_into(y, {.stride = 2}));
  EXPECT_TRUE(is_fused_into(y, {.dilation = 2, .algorithm = Algorithm::winograd}));
  EXPECT_TRUE(is_fused_into(y, {.groups = 8}));
  EXPECT_TRUE(is_fused_into(y, {.kernel = 4, .stride = 2, .transposed = true}));
  EXPECT_TRUE(is_fused(y, g.conv(g.upsample(y))));
}

TEST_F(Prologue, OfALinearLayerVariesAlongTheLastAxis) {
  const Id by_column = g.relu(g.apply(x, PostOp::add(), g.constant({6})));
  EXPECT_TRUE(is_fused(by_column, g.linear(by_column, 3)));
  const Id by_channel = g.norm(x, TILEFOLD_NORM_BATCH);
  EXPECT_FALSE(is_fused(by_channel, g.linear(by_channel, 3)));
}

TEST_F(Prologue, TakesItsOperandFromEitherSideAndInAnyLayout) {
  const Id gate = g.slice(g.input({2, 16, 1, 1}), 1, 0, kEnd, 2);
  EXPECT_TRUE(is_fused_into(g.apply(gate, PostOp::mul(), x), {.kernel = 1}));
  EXPECT_TRUE(is_fused_into(g.apply(gate, PostOp::sub(), x), {}));
  EXPECT_FALSE(is_fused_into(g.apply(gate, PostOp::max(), g.constant({1, 1, 5, 6})), {}));
}

TEST_F(Prologue, LeavesOperandsThatVaryByPixelOrAreNarrow) {
  EXPECT_FALSE(is_fused_into(g.apply(x, PostOp::mul(), g.input({2, 1, 5, 6})), {}));
  EXPECT_FALSE(is_fused_into(g.apply(x, PostOp::mul(), g.constant({8, 1, 1}, Type::f16)), {}));
}

TEST_F(Prologue, TakesACostlyFunctionOnlyWhereRereadingCostsLittle) {
  EXPECT_TRUE(is_fused_into(g.apply(x, PostOp::swish()), {.channels = 3}));
  const Id y = g.apply(g.input({1, 2, 17, 16}), PostOp::swish());
  EXPECT_TRUE(is_fused_into(y, {.channels = 64}));
  EXPECT_TRUE(is_fused_into(y, {.channels = 3, .kernel = 1}));
  EXPECT_FALSE(is_fused_into(y, {.channels = 3}));
  EXPECT_FALSE(is_fused_into(y, {.groups = 2}));
}

TEST_F(Prologue, RunsBeforeAnAverageThatItsLayerLetsGoFirst) {
  const Id y = g.relu(g.norm(g.input({1, 8, 7, 9}), TILEFOLD_NORM_BATCH));
  const auto goes_first = [&](PoolKind kind, const ConvSpec& spec, int64_t window = 2) {
    const Id pooled = g.pool(g.conv(y, spec), kind, window, 2);
    return is_fused(pooled, g.relu(pooled));
  };
  EXPECT_TRUE(goes_first(PoolKind::average, {.channels = 32, .kernel = 1}));
  EXPECT_FALSE(goes_first(PoolKind::average, {.channels = 32, .kernel = 1}, 5));
  EXPECT_FALSE(goes_first(PoolKind::max, {.channels = 32, .kernel = 1}));
  EXPECT_FALSE(goes_first(PoolKind::average_with_padding, {.channels = 32, .kernel = 1}));
  EXPECT_FALSE(goes_first(PoolKind::average, {.channels = 32, .kernel = 1, .padding = 1}));
  EXPECT_FALSE(goes_first(PoolKind::average, {.channels = 32, .kernel = 1, .stride = 2}));
  EXPECT_FALSE(goes_first(PoolKind::average, {.channels = 32}));
}

// The sum could take the room of its operand, were that not also the input.
TEST_F(Prologue, KeepsItsInputWhenThatIsAlsoTheResidual) {
  const Id first = g.conv(x);
  const Id y = g.relu(first);
  EXPECT_TRUE(is_fused(y, g.conv(g.apply(g.conv(y), PostOp::add(), first))));
}

}  // namespace
}  // namespace tilefold::graphs

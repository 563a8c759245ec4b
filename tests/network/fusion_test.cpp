// Each fusion happens where it may, and nowhere changes a result.
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/network/judge.hpp"

namespace tilefold::graphs {
namespace {

// Each test runs on an image of one, two and three axes.
class Fusion : public testing::TestWithParam<Shape> {
 protected:
  void TearDown() override { set_num_threads(0); }

  int axes() const { return static_cast<int>(GetParam().size()) - 2; }

  // With `last` as one more output, the results are right and take at most that many steps.
  void expect_steps(Id last, size_t most, const std::vector<Id>& absorbed = {}) {
    Graph whole = g;
    whole.output(last);
    const Trial trial(whole);
    ASSERT_EQ(fault_of(trial), "") << trial.text();
    const std::vector<Step> steps = trial.steps();
    EXPECT_LE(steps.size(), most) << trial.text();
    for (const Id node : absorbed) {
      EXPECT_TRUE(trial.is_absorbed(steps, node)) << '%' << node << trial.text();
    }
  }

  Graph g;
  Id x = g.input(GetParam());
};

TEST_P(Fusion, OfBatchNormResidualAndActivationIntoAnEpilogue) {
  const Id y = g.relu(g.norm(g.conv(x), TILEFOLD_NORM_BATCH));
  expect_steps(g.relu(g.apply(g.norm(g.conv(y), TILEFOLD_NORM_BATCH), PostOp::add(), x)), 2);
}

TEST_P(Fusion, OfAValueTimesItsOwnSigmoid) {
  const Id y = g.conv(x);
  expect_steps(g.apply(g.apply(y, PostOp::logistic()), PostOp::mul(), y), 1);
}

TEST_P(Fusion, OfAChainWithBroadcastingIntoOnePass) {
  const Id row = g.input({GetParam().back()});
  const Id y = g.apply(g.apply_by_channel(g.relu(x), TILEFOLD_POST_DIV), PostOp::sub(), row);
  expect_steps(g.apply(y, PostOp::tanh()), 1);
}

// An instance or group norm first takes a step for its statistics.
TEST_P(Fusion, OfANormWithItsActivation) {
  expect_steps(g.apply(g.norm(x, TILEFOLD_NORM_BATCH), PostOp::swish()), 1);
  expect_steps(g.apply(g.norm(x, TILEFOLD_NORM_INSTANCE), PostOp::swish()), 2);
  expect_steps(g.apply(g.norm(x, TILEFOLD_NORM_GROUP, 4), PostOp::swish()), 2);
}

// One small step may turn the first convolution's sums into a scale and a shift.
TEST_P(Fusion, OfANormIntoTheConvolutionsAroundIt) {
  for (const int32_t kind : {TILEFOLD_NORM_INSTANCE, TILEFOLD_NORM_GROUP}) {
    for (const Algorithm algorithm : {Algorithm::direct, Algorithm::winograd}) {
      const Id y = g.apply(g.norm(g.conv(x, {.algorithm = algorithm}), kind, 4), PostOp::swish());
      expect_steps(g.conv(y, {.algorithm = algorithm}), 3, {y});
    }
  }
}

// A filter's weights do not sum to 0, so each channel gets a mean far above its deviation.
TEST_P(Fusion, OfANormStaysAccurateOnALargeMeanAndOnNoVariance) {
  for (const auto& [centre, reach] : {std::pair(300.0, 1.0), {1.0, 1e-3}, {0.5, 0.0}}) {
    const Id input = g.input(GetParam(), Type::f32, centre, reach);
    const Id y = g.conv(input, {.kernel = 1, .algorithm = Algorithm::direct});
    const Id z = g.relu(g.norm(y, TILEFOLD_NORM_INSTANCE));
    expect_steps(g.conv(z, {.algorithm = Algorithm::direct}), 3, {z});
  }
}

// The sigmoid of a padded 0 would be a half.
TEST_P(Fusion, OfBatchNormAndActivationIntoAPrologueLeavesThePaddingZero) {
  const Id y = g.apply(g.norm(x, TILEFOLD_NORM_BATCH), PostOp::logistic());
  for (const ConvSpec& spec : {ConvSpec{.algorithm = Algorithm::direct},
                               {.algorithm = Algorithm::winograd},
                               {.kernel = 1},
                               {.stride = 2, .transposed = true}}) {
    expect_steps(g.conv(y, spec), 1);
  }
}

TEST_P(Fusion, OfAnExcitationsScaleIntoAPrologue) {
  Shape pixels{2, 3, 4};
  pixels.resize(axes());
  const Id mean = g.reduce(x, TILEFOLD_REDUCE_MEAN, pixels);
  const Id gate = g.apply(g.conv(mean, {.kernel = 1}), PostOp::logistic());
  const Id y = g.apply(x, PostOp::mul(), gate);
  expect_steps(g.conv(y, {.kernel = 1}), 3, {y});
}

TEST_P(Fusion, LeavesNothingOfAConcatenation) {
  const Id whole =
      g.concat({g.relu(g.conv(x, {.channels = 5})), g.conv(x), g.pool(x, PoolKind::max, 3, 1)});
  expect_steps(g.conv(whole), 4, {whole});
  expect_steps(whole, 3);
  expect_steps(g.conv(g.concat({g.conv(x, {.channels = 3}), whole})), 5);
}

TEST_P(Fusion, LeavesNothingOfASplit) {
  const Id y = g.conv(x, {.channels = 21});
  g.output(g.conv(g.part(y, 0, 2)));
  expect_steps(g.conv(g.part(y, 1, 2)), 3);
}

TEST_P(Fusion, GrowsADenseBlockInPlace) {
  for (const bool is_nested : {false, true}) {
    std::vector<Id> parts{g.conv(x)};
    Id whole = parts[0];
    for (int layer = 0; layer < 4; ++layer) {
      parts.push_back(g.conv(g.relu(g.norm(whole, TILEFOLD_NORM_BATCH)), {.channels = 8}));
      whole = g.concat(is_nested ? std::vector{whole, parts.back()} : parts);
    }
    expect_steps(g.conv(whole, {.kernel = 1}), 6);
  }
}

TEST_P(Fusion, OfUpsamplingIntoTheConvolutionAfterIt) {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::direct}) {
    const Id y = g.relu(g.conv(g.upsample(x), {.channels = 4, .algorithm = algorithm}));
    expect_steps(g.conv(y, {.kernel = 1}), 2);
  }
}

// In two dimensions a row of phases must be whole panels, as 192 channels are on any CPU. In three,
// the shuffle is a copy.
TEST_P(Fusion, OfAPixelShuffleIntoTheConvolutionBeforeIt) {
  for (const ShuffleOrder order : {ShuffleOrder::channels_first, ShuffleOrder::channels_last}) {
    const Id small = g.slice(x, 2, 0, 2);
    const Id y = g.conv(small, {.channels = axes() == 2 ? 384 : 24, .kernel = 1});
    const Id z = g.relu(g.pixel_shuffle(y, 2, order));
    expect_steps(g.conv(z, {.channels = 4, .kernel = 1}), axes() < 3 ? 2 : 3);
  }
}

// A reflection or a replica keeps a step, which fills in the borders.
TEST_P(Fusion, OfPaddingIntoTheConvolutionsAroundIt) {
  for (const PadMode mode : {PadMode::zero, PadMode::reflect, PadMode::replicate}) {
    const Id y = g.pad(g.conv(x, {.kernel = 1}), mode, Shape(axes(), 2), Shape(axes(), 1));
    expect_steps(g.conv(y, {.padding = 0}), mode == PadMode::zero ? 2 : 3);
  }
}

TEST_P(Fusion, OfQuantizationIntoAnInt8Layer) {
  const Id y = g.convert(g.relu(g.conv(g.input(GetParam(), Type::u8))), Type::s8);
  expect_steps(g.conv(y), 2);
}

TEST_P(Fusion, LeavesNothingOfViews) {
  const Id tokens = g.transpose(g.flatten(g.conv(x)), {0, 2, 1});
  expect_steps(g.linear(g.norm(tokens, TILEFOLD_NORM_LAYER, 1, -1), 5), 3);
}

TEST_P(Fusion, DropsWhatNoOutputNeeds) {
  g.conv(g.conv(x));
  expect_steps(g.conv(x), 1);
}

TEST_P(Fusion, KeepsAValueThatIsAnOutputOrIsReadAgain) {
  const Id y = g.conv(x);
  const Id normal = g.norm(y, TILEFOLD_NORM_INSTANCE);
  const Id active = g.relu(normal);
  const Id whole = g.concat({active, y, active, x});
  for (const Id shown : {x, y, normal, active, whole}) {
    g.output(shown);
    expect_steps(g.apply(g.conv(whole, {.channels = 16}), PostOp::add(), y), 20);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Fusion, testing::Values(Shape{2, 16, 21}, Shape{2, 16, 6, 7}, Shape{1, 16, 3, 3, 4}),
    [](const auto& test) { return std::to_string(test.param.size() - 2) + "d"; });

}  // namespace
}  // namespace tilefold::graphs

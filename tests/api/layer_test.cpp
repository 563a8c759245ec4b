// Tests a convolution layer through the public API: its results, shapes, scratch and limits.
#include <gtest/gtest.h>

#include <cfenv>

#include "api/inspect.hpp"
#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

TEST(Layer, ComputesAKnownResult) {
  const std::array<float, 5> x{1, 2, 3, 4, 5};
  const std::array<float, 2> w{10, 1};
  const float bias = -20;
  std::array<float, 3> y{100, 200, 300};
  const Conv conv({w.data(), {1, 1, 2}}, {&bias, {1}},
                  {.stride = 2,
                   .padding = Padding::same(),
                   .post_ops = {PostOp::relu(), PostOp::mul(2), PostOp::sum()}});
  conv({x.data(), {1, 1, 5}}, {y.data(), {1, 1, 3}});
  EXPECT_EQ(y, (std::array<float, 3>{100, 228, 360}));
}

TEST(Layer, GivesOutputShapes) {
  Filled w({6, 2, 3, 2});
  const auto shape = [&](const ConvOptions& options) {
    return Conv(w.view(), options)
        .output_shape(std::array<int64_t, 4>{4, 2 * options.groups, 10, 9});
  };
  EXPECT_EQ(shape({}), Dims({4, 6, 8, 8}));
  EXPECT_EQ(shape({.padding = std::vector<int64_t>{1, 2}}), Dims({4, 6, 10, 12}));
  EXPECT_EQ(shape({.stride = {2, 3}, .padding = Padding::same(), .groups = 3}), Dims({4, 6, 5, 3}));
  EXPECT_EQ(shape({.padding = Padding::sides({0, 1}, {5, 0}), .dilation = 2}), Dims({4, 6, 11, 8}));
}

TEST(Layer, CopiesItsWeightsAndOperands) {
  Filled scale({40});
  Example example({.post_ops = {PostOp::mul(scale.view())}});
  const std::vector<float> before = Example({.post_ops = {PostOp::mul(scale.view())}}).run();
  std::ranges::fill(example.weights.values, 0);
  std::ranges::fill(scale.values, 0);
  EXPECT_EQ(example.run(), before);
}

TEST(Layer, GivesTheSameBitsWhateverShapesCameBefore) {
  Example example;
  const std::vector<float> first = example.run();
  Example other;
  for (int64_t size = 1; size < 40; ++size) {
    other.input = Filled({1, 24, size, 3});
    other.run();
  }
  other.input = example.input;
  EXPECT_EQ(other.run(), first);
}

TEST(Layer, AddsAResidualInPlace) {
  Example example({.padding = 1, .post_ops = {PostOp::add()}});
  const std::vector<Tensor> operands{example.output.view()};
  const std::vector<float> apart = example.run({.operands = operands});
  example.conv(example.input.view(), example.output.view(), {.operands = operands[0]});
  EXPECT_EQ(example.output.values, apart);
}

TEST(Layer, KeepsZerosExactForSqrtAndLog) {
  Filled w({64, 64, 3, 3});
  Filled x({1, 64, 24, 24});
  Filled y(x.shape);
  for (float& value : w.values) value = std::abs(value);
  for (size_t i = 0; i < x.values.size(); ++i) {
    x.values[i] = i / 64 % 29 == 0 ? std::abs(x.values[i]) : 0;
  }
  for (const PostOp& op : {PostOp::sqrt(), PostOp::log()}) {
    Conv(w.view(), {.padding = 1, .post_ops = {op}})(x.view(), y.view());
    EXPECT_EQ(std::ranges::count_if(y.values, [](float value) { return std::isnan(value); }), 0);
  }
}

TEST(Layer, TakesAnEmptyBatch) {
  Example example;
  example.input = Filled({0, 24, 5, 5});
  EXPECT_TRUE(example.run().empty());
}

TEST(Layer, UsesTheCallersScratchAtAnyAlignment) {
  Example example;
  std::vector<std::byte> scratch(
      example.conv.scratch_bytes(example.input.view(), example.output.view()) + 1, std::byte{0xff});
  EXPECT_EQ(example.run({.scratch = std::span(scratch).subspan(1)}), example.run());
  EXPECT_LT(std::ranges::count(scratch, std::byte{0xff}), std::ssize(scratch));
  EXPECT_THROW(example.run({.scratch = std::span(scratch).subspan(2)}), Error);
}

TEST(Layer, ObeysTheLimitOnPackedBytes) {
  Filled w({64, 64, 3, 3});
  const ConstTensor image(nullptr, {1, 64, 60, 60}, Layout::channels_last);
  const auto packed_bytes = [&](size_t limit) {
    const Conv conv(w.view(), {.padding = 1, .max_packed_bytes = limit});
    return inspect::explain([&] { conv.scratch_bytes(image, image); }).packed_bytes;
  };
  // F(2,3) along the width has 4 positions and 3 terms, which make 12 matrices of weights. Each
  // also takes a cache line for every panel.
  constexpr size_t kWeights = sizeof(float) * 12 * 64 * 64;
  const size_t smallest = packed_bytes(kWeights + kWeights / 50);
  EXPECT_GT(smallest, kWeights);
  EXPECT_GT(packed_bytes(SIZE_MAX), smallest);
  EXPECT_EQ(packed_bytes(smallest), smallest);
  EXPECT_EQ(packed_bytes(smallest - 1), 0U);
}

TEST(Layer, ExplainsThatALinearLayerOnOneSampleAlwaysSkipsZeros) {
  const float weight = 1;
  const auto inputs = static_cast<int64_t>(inspect::machine().l2_bytes / 256);
  const Conv conv({&weight, {128, inputs, 1}, {0, 0, 0}});
  const auto skips = [&](int64_t batch) {
    const ConstTensor x(nullptr, {batch, inputs, 1});
    const ConstTensor y(nullptr, {batch, 128, 1});
    return inspect::explain([&] {
             conv.scratch_bytes(x, y);
           }).plan.details.find("zeros skipped,") != std::string::npos;
  };
  EXPECT_TRUE(skips(1));
  EXPECT_FALSE(skips(16));  // It then depends on how many there are.
}

TEST(Layer, NeitherHeedsNorChangesTheCallersRoundingMode) {
  Example example;
  const std::vector<float> nearest = example.run();
  Example other;
  std::fesetround(FE_UPWARD);
  other.conv(other.input.view(), other.output.view());
  const volatile float tiny = 1e-42F;
  EXPECT_GT(tiny * 2, 0);
  EXPECT_GT(1 + tiny, 1);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(other.output.values, nearest);
}

}  // namespace
}  // namespace tilefold

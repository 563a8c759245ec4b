// One network runs at any size, in memory that follows what is alive and not the count of nodes.
#include <gtest/gtest.h>

#include <functional>

#include "tests/network/judge.hpp"
#include "tests/network/pipelines.hpp"

namespace tilefold::graphs {
namespace {

Graph small_unet(const Shape& shape) {
  Graph g;
  const Id x = g.pad_to_multiple(g.input(shape), 4);
  const Id skip = g.relu(g.norm(g.conv(x, {.channels = 16}), TILEFOLD_NORM_GROUP, 4));
  const Id low = g.conv(g.conv(skip, {.channels = 24, .stride = 2}));
  const Id y =
      g.conv(g.concat({g.resize_like(low, skip, ResizeMode::linear), skip}), {.channels = 5});
  g.output(g.softmax(y, 1));
  g.output(g.reduce(g.flatten(low), TILEFOLD_REDUCE_MEAN, {2}, false));
  return g;
}

TEST(Sizes, ComeWithEachCall) {
  const Trial trial(small_unet({1, 3, 8, 8}));
  for (const Shape& shape : {Shape{2, 3, 13, 7}, {0, 3, 5, 5}, {1, 3, 1, 1}, {1, 3, 30, 21}}) {
    const Trial own(small_unet(shape));
    EXPECT_EQ(fault_of(own), "") << own.text();
    EXPECT_EQ(difference(trial.run(own.graph(), {.threads = 3}), own.run()), "") << own.text();
  }
}

TEST(Sizes, MayLeaveAConvolutionNothingButPadding) {
  const std::vector<float> weights(6, 1);
  const std::vector<float> bias{3, 4};
  for (const int64_t before : {0, 1, 4}) {
    Network network;
    const Value padded = network.pad(network.input(3) + 1.F, {before}, {4 - before});
    network.output(
        network.conv(padded, {weights.data(), {2, 1, 3}}, ConstTensor(bias.data(), {2})));
    std::vector<float> result(4);
    const ConstTensor input(weights.data(), {1, 1, 0});
    const Tensor output(result.data(), {1, 2, 2});
    network(input, output);
    EXPECT_EQ(result, (std::vector<float>{3, 3, 4, 4}));
    EXPECT_EQ(network.steps(input, output).at(0).operations, "add + pad + conv");
  }
}

TEST(TiedWeights, KeepEachProductsOwnBias) {
  const std::vector<float> swap{0, 1, 1, 0};
  Network network;
  const Value matrix = network.constant({swap.data(), {2, 2}});
  const Value once = network.matmul(network.input(2), matrix) + 10.F;
  network.output(network.matmul(once, matrix) * 2.F);
  std::vector<float> result(2);
  network(ConstTensor(swap.data(), {1, 2}), Tensor(result.data(), {1, 2}));
  EXPECT_EQ(result, (std::vector<float>{20, 22}));
}

TEST(Sizes, FollowPythonsArithmetic) {
  Network network;
  const Value x = network.input(1);
  const Size n = x.extent(0);
  for (const Size size : {n + 2, n * 3, (n - 14) / 2 + 10, (n - 14) % 5, n % -5 + 10, n / -2 + 10,
                          min(n, 4), max(n, 9)}) {
    network.output(network.pad(x, {0}, {size - n}));
  }
  EXPECT_EQ(network.output_shapes(ConstTensor(nullptr, {7})),
            (std::vector<Dims>{{9}, {21}, {6}, {3}, {7}, {6}, {4}, {9}}));
}

// The scratch of a network on a large image, in units of that image. Pipelines would hold less.
double images_of_scratch(const std::function<Value(Network&, Value)>& body) {
  set_num_threads(1);
  Network network;
  without_pipelines(network).output(body(network, network.input(4)));
  const ConstTensor input(nullptr, {1, 16, 1024, 1024}, Layout::channels_last);
  const Tensor output(nullptr, network.output_shapes(input)[0], Layout::channels_last);
  return static_cast<double>(network.scratch_bytes(input, output)) / (64 << 20);
}

Value conv(Network& network, Value x, int64_t inputs = 16, int64_t outputs = 16) {
  const Dims shape{outputs, inputs, 3, 3};
  return network.conv(x, {std::vector<float>(shape.product(), 1).data(), shape}, {},
                      {.padding = 1});
}

TEST(Arena, HoldsTwoValuesOfAChain) {
  const auto chain = [](int length) {
    return images_of_scratch([=](Network& network, Value x) {
      for (int i = 0; i < length; ++i) x = conv(network, x);
      return x;
    });
  };
  EXPECT_NEAR(chain(1), 0, 0.1);
  EXPECT_NEAR(chain(2), 1, 0.1);
  EXPECT_NEAR(chain(30), 2, 0.1);
}

TEST(Arena, AddsAResidualInPlace) {
  const auto blocks = [](Network& network, Value x) {
    for (int i = 0; i < 10; ++i) x = (conv(network, conv(network, x)) + x).apply(PostOp::relu());
    return x;
  };
  EXPECT_LT(images_of_scratch(blocks), 2.1);
}

TEST(Arena, NormalisesInPlace) {
  const auto norms = [](Network& network, Value x) {
    for (int i = 0; i < 10; ++i) x = network.softmax(network.layer_norm(x, {}, 1), 1);
    return x;
  };
  EXPECT_LT(images_of_scratch(norms), 1.1);
}

TEST(Arena, HoldsADenseBlockOnce) {
  const auto block = [](Network& network, Value x) {
    std::vector<Value> parts{conv(network, x)};
    for (int64_t i = 1; i < 6; ++i) parts.push_back(conv(network, network.concat(parts), 16 * i));
    return conv(network, network.concat(parts), 96);
  };
  EXPECT_NEAR(images_of_scratch(block), 6, 0.1);
}

// The twenty maps take 1.25 images, and one concatenation a little over one.
TEST(Arena, HoldsNoConcatenationForASmallEarlyPart) {
  const auto conditioned = [](Network& network, Value x) {
    std::vector<Value> maps{network.mean(x, {1}, true)};
    while (maps.size() < 20) maps.push_back(maps.back() + 1.F);
    for (const Value map : maps) x = conv(network, network.concat({x, map}), 17);
    return x;
  };
  EXPECT_LT(images_of_scratch(conditioned), 8);
}

TEST(Arena, NeverHoldsAnUpsampledImage) {
  const auto up = [](Network& network, Value x) {
    return conv(network, conv(network, network.resize(x, {.scales = {2}}), 16, 32), 32);
  };
  EXPECT_LT(images_of_scratch(up), 8.1);  // That is the first convolution's result.
}

TEST(Arena, HoldsAValueInsideItsPadding) {
  for (const PadMode mode : {PadMode::zero, PadMode::reflect, PadMode::replicate}) {
    const auto padded = [=](Network& network, Value x) {
      return conv(network, network.pad(conv(network, x), {1, 1}, {1, 1}, mode));
    };
    EXPECT_LT(images_of_scratch(padded), 1.1);
  }
}

// All the scores would take 4 TiB.
TEST(Arena, HoldsOnlySomeOfAttentionsScores) {
  const auto attention = [](Network& network, Value x) {
    const Value keys = network.reshape(x, {1, 16, -1});
    const Value tokens = network.transpose(keys, {0, 2, 1});
    return network.matmul(network.softmax(network.matmul(tokens, keys)), tokens);
  };
  EXPECT_LT(images_of_scratch(attention), 32);
}

// Networks of the most nodes that there may be, on a row of four elements.
class MostNodes : public testing::Test {
 protected:
  static constexpr int kMost = TILEFOLD_MAX_NODES;

  std::vector<float> run(Value last) {
    network.output(last);
    const std::vector<float> input{1, 2, 3, 4};
    const ConstTensor given(input.data(), {1, 4});
    const Dims shape = network.output_shapes(given)[0];
    std::vector<float> output(shape.product());
    network(given, Tensor(output.data(), shape));
    return output;
  }

  Network network;
  Value x = network.input(2);
};

TEST_F(MostNodes, RunAsOneChainAndOneMoreIsRefused) {
  Value y = x;
  for (int i = 1; i < kMost; ++i) y = y + x;
  try {
    y + x;
    ADD_FAILURE() << "it took one more";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("100000"), std::string::npos) << error.what();
  }
  EXPECT_EQ(run(y), (std::vector<float>{kMost, 2 * kMost, 3 * kMost, 4 * kMost}));
}

TEST_F(MostNodes, RunAsOneConcatenation) {
  std::vector<Value> parts(kMost - 2);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = network.slice(x, 1, i % 4, i % 4 + 1);
  const std::vector<float> result = run(network.concat(parts));
  ASSERT_EQ(result.size(), parts.size());
  for (size_t i = 0; i < parts.size(); ++i) ASSERT_EQ(result[i], 1 + i % 4) << i;
}

// Each value of the first half is read by the next, and again in the second half.
TEST_F(MostNodes, RunWithHalfOfThemAliveAtOnce) {
  std::vector<Value> alive{x};
  while (alive.size() < kMost / 2) alive.push_back(alive.back() + x);
  Value y = alive.back();
  for (; !alive.empty(); alive.pop_back()) y = y.apply(PostOp::min(), alive.back());
  EXPECT_EQ(run(y), (std::vector<float>{1, 2, 3, 4}));
}

}  // namespace
}  // namespace tilefold::graphs

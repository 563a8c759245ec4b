// Convolutions that run depth first have the bits of those that run in turn, however they are cut.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/interruption.hpp"
#include "tests/network/judge.hpp"
#include "tests/network/pipelines.hpp"

namespace tilefold::graphs {
namespace {

// Draws a few convolutions in a row, with residuals and prologues.
Graph random_layers(uint64_t seed) {
  Random random = Random::stream(seed, 2000);
  const auto among = [&](std::vector<int64_t> all) { return all[random.below(std::ssize(all))]; };
  Graph graph(seed);
  const int64_t axes = among({1, 1, 2, 2, 2, 3});
  Shape shape{among({1, 1, 1, 3}), among({3, 8, 32})};
  for (int i = 0; i < axes; ++i)
    shape.push_back(4 + random.below(axes == 1 ? 300 : 40 / axes / (axes - 1)));
  const auto type =
      Type(among({TILEFOLD_F32, TILEFOLD_F32, TILEFOLD_F32, TILEFOLD_BF16, TILEFOLD_U8}));
  std::vector<Id> values{graph.input(shape, type)};
  for (int64_t left = among({2, 3, 3, 4}); left > 0; --left) {
    Id x = values.back();
    ConvSpec spec{.channels = among({2, 2, 8, 16, 36}),
                  .kernel = axes == 1 ? among({1, 3, 4, 7, 11}) : among({1, 2, 3, 3, 3}),
                  .has_bias = among({0, 1}) == 1};
    if (among({0, 0, 0, 1}) == 1) spec.channels = spec.groups = graph.shape(x)[1];
    const int64_t oddity = random.below(8);
    if (oddity <= 1) spec.stride = among({2, 2, 3});
    if (oddity == 2) spec.dilation = 2;
    if (oddity == 3 &&
        std::ranges::min(std::span(graph.nodes()[x].values.shape()).subspan(2)) > spec.kernel)
      spec.padding = 0;
    spec.transposed = oddity == 1 && reference::element_count(graph.shape(x)) < 3000 && axes < 3;
    if (spec.transposed) spec.padding = (spec.kernel - 1) / 2;
    if (spec.kernel > spec.stride && spec.groups == 1 && among({0, 1}) == 1)
      spec.algorithm = Algorithm::winograd;
    if (type == Type::f32 && among({0, 0, 1}) == 1) x = graph.apply(x, PostOp::linear(0.5F, 0.25F));
    x = graph.conv(x, spec);
    const auto like_it = [&](Id y) { return graph.shape(y) == graph.shape(x); };
    if (const auto y = std::ranges::find_if(values, like_it); y != values.end() && type != Type::u8)
      x = graph.apply(x, PostOp::add(), *y);
    values.push_back(type == Type::u8 ? graph.convert(x, type) : x);
  }
  graph.output(values.back());
  return graph;
}

// Tells how drawn pipelines change the graph's results, or gives "". It counts their kinds of plan.
std::string change_by_pipelines(const Graph& graph, uint64_t seed,
                                std::map<std::string, int>& seen) {
  const Trial in_turn(graph);
  if (std::ranges::any_of(in_turn.steps(), is_pipeline)) return "so small a graph has a pipeline";
  const std::vector<Dense> wanted = in_turn.run();
  const Trial piped(graph, seed);
  for (const Step& step : piped.steps()) {
    for (const char* word : {"depth first", "winograd", "folded", "gemm", "window", "dot"}) {
      if (is_pipeline(step) && step.plan.find(word) != std::string::npos) ++seen[word];
    }
  }
  const std::string change = difference(piped.run(), wanted) +
                             difference(piped.run({.layouts = seed, .threads = 3}), wanted);
  return change.empty() ? "" : change + piped.text();
}

TEST(Pipelines, HaveTheBitsOfTheirLayersInTurn) {
  std::map<std::string, int> seen;
  const char* const effort = std::getenv("TILEFOLD_TEST_EFFORT");
  const auto count = uint64_t(100 * std::max(effort != nullptr ? std::stod(effort) : 1, 0.3));
  for (uint64_t seed = 1; seed <= count; ++seed) {
    ASSERT_EQ(change_by_pipelines(random_layers(seed), seed, seen), "") << seed;
  }
  set_num_threads(0);
  EXPECT_GT(seen["depth first"], count * 4 / 5);
  for (const char* word : {"winograd", "gemm", "window", "dot"}) {
    EXPECT_GT(seen[word], count / 20) << word;
  }
}

// A high power makes a few pixels tiny, so that some samples meet one and others do not.
TEST(Pipelines, KeepDenormalsJustWhereTheirLayersDo) {
  std::map<std::string, int> seen;
  int kept = 0;
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    Graph graph(seed);
    Id x = graph.apply(graph.input({1, 1, 20, 24}), PostOp::pow(24));
    for (const int64_t channels : {8, 4, 8}) {
      x = graph.conv(x, {.channels = channels, .kernel = 1, .has_bias = false});
    }
    graph.output(x);
    ASSERT_EQ(change_by_pipelines(graph, seed, seen), "") << seed;
    const auto is_denormal = [](float value) { return std::fpclassify(value) == FP_SUBNORMAL; };
    kept += int{std::ranges::any_of(Trial(graph, seed).run()[0].values(), is_denormal)};
  }
  set_num_threads(0);
  EXPECT_EQ(seen["depth first"], 30);
  EXPECT_GT(kept, 3);
  EXPECT_LT(kept, 27);
}

Graph inverted_residual(int64_t size) {
  Graph graph;
  const Id x = graph.input({1, 16, size, size});
  Id y = graph.relu(graph.conv(x, {.channels = 96, .kernel = 1}));
  y = graph.relu(graph.conv(y, {.groups = 96}));
  graph.output(graph.apply(graph.conv(y, {.channels = 16, .kernel = 1}), PostOp::add(), x));
  return graph;
}

TEST(Pipelines, TakeALargeInvertedResidualInOneStepAndBoundedMemory) {
  const Trial trial(inverted_residual(4));
  for (const int threads : {1, 4}) {
    set_num_threads(threads);
    for (const int64_t size : {1000, 4001, 100'003}) {
      const Tensor image(nullptr, {2, 16, size, size}, Layout::channels_last);
      const std::vector<Step> steps = trial.network().steps(image, image);
      ASSERT_EQ(steps.size(), 1);
      EXPECT_TRUE(is_pipeline(steps[0])) << steps[0];
      EXPECT_EQ(steps[0].operations, "conv + relu + conv + relu + conv + add");
      EXPECT_LT(trial.network().scratch_bytes(image, image), threads * (20 << 20));
    }
  }
  set_num_threads(0);
}

TEST(Pipelines, StopBetweenBlocksOnEveryWorker) {
  const Trial trial(inverted_residual(16), 1);
  const std::vector<Dense> wanted = trial.run({.threads = 3});
  ASSERT_TRUE(is_pipeline(trial.steps().at(0)));
  impl::set_interruption_check([]() noexcept { return true; }, {});
  EXPECT_THROW(trial.run({.threads = 3}), Error);
  impl::set_interruption_check(nullptr, {});
  EXPECT_EQ(difference(trial.run({.threads = 3}), wanted), "");
  set_num_threads(0);
}

}  // namespace
}  // namespace tilefold::graphs

// Plans and code stay within their bound, however many shapes a program brings.
#include <gtest/gtest.h>
#include <malloc.h>

#include <fstream>
#include <span>

#include "base/memory.hpp"
#include "tests/api/fixture.hpp"
#include "tests/host/ledger.hpp"
#include "tests/host/workloads.hpp"

namespace tilefold {
namespace {

class Cache : public testing::Test {
 protected:
  static constexpr int64_t kDefault = 32 << 20;

  void TearDown() override { set_cache_limit(kDefault); }

  // What the cache holds is what emptying it frees.
  static int64_t empty_it() {
    const int64_t before = ledger.bytes;
    set_cache_limit(set_cache_limit(0));
    return before - ledger.bytes;
  }
};

TEST_F(Cache, HoldsUpToItsLimitForEveryOperation) {
  EXPECT_EQ(set_cache_limit(0), kDefault);
  for (size_t i = 0; i < workloads().size(); ++i) {
    const int64_t limit = workloads()[i].is_network ? 2 << 20 : 256 << 10;  // A few plans fit.
    set_cache_limit(limit);
    const Workload::Run layer = Trial(workloads()[i]).make_layer();
    for (int64_t width = 1; width <= 24; ++width) Trial(workloads(1, 2, width)[i]).run(layer);
    const int64_t held = empty_it();
    EXPECT_LE(held, limit) << workloads()[i].name;
    EXPECT_GT(held, limit / 4) << workloads()[i].name;
  }
}

TEST_F(Cache, CountsTablesThatGrowWithTheKernel) {
  constexpr int64_t kLimit = 2 << 20;
  set_cache_limit(kLimit);
  const TrainingConv conv({16, 16, 21, 21, 21}, {.dilation = 2, .algorithm = Algorithm::direct});
  for (int64_t size = 41; size < 50; ++size) {
    const Dims shape{1, 16, size, size, size};
    conv.scratch_bytes(Pass::forward, {nullptr, shape}, {nullptr, {16, 16, 21, 21, 21}}, {},
                       {nullptr, conv.output_shape(shape)});
  }
  EXPECT_LE(empty_it(), kLimit);
}

TEST_F(Cache, DropsWhatWasUsedLongestAgoAndWhatALayerLeaves) {
  set_cache_limit(isa() == "interpreter" ? 8 << 20 : 1 << 20);
  Example().run();
  EXPECT_EQ(empty_it(), 0);

  Example example;
  example.run();
  for (int64_t size = 1; size < 100; ++size) {
    example.conv.scratch_bytes({nullptr, {1, 24, size, 3}}, {nullptr, {1, 40, size, 3}});
    const int64_t before = ledger.objects.made;
    example.conv.scratch_bytes(example.input.view(), example.output.view());
    ASSERT_EQ(ledger.objects.made, before);
  }
}

// Small layers, which differ in a post-op if `step` is not 0.
struct Layers {
  Layers(int count, float step) {
    for (int i = 0; i < count; ++i) {
      const ConvOptions options{.padding = 1,
                                .algorithm = Algorithm::direct,
                                .post_ops = {PostOp::relu(step * static_cast<float>(i + 1))}};
      all.emplace_back(weights.view(), options);
    }
  }

  // Asks each of the first `count` for its plan, and gives how many had to make it.
  int64_t plans_made(size_t count = SIZE_MAX) {
    return std::ranges::count_if(std::span(all).first(std::min(count, all.size())),
                                 [&](const Conv& conv) {
                                   const ConstTensor view = image.view();
                                   const int64_t before = ledger.objects.made;
                                   conv.scratch_bytes(view, view);
                                   return ledger.objects.made != before;
                                 });
  }

  Filled weights{{8, 8, 3, 3}};
  Filled image{{1, 8, 4, 4}};
  std::vector<Conv> all;
};

TEST_F(Cache, HasOnePlanForEqualLayersOfEveryOperation) {
  EXPECT_EQ(Layers(50, 0).plans_made(), 1);
  EXPECT_EQ(Layers(50, 0.5F).plans_made(), 50);
  for (const Workload& workload : workloads()) {
    const Trial trial(workload);
    const Workload::Run first = trial.make_layer();
    const std::vector<float> wanted = trial.run(first);
    const int64_t for_one = empty_it();
    const Workload::Run second = trial.make_layer();
    trial.run(first);
    EXPECT_EQ(trial.run(second), wanted) << workload.name;
    EXPECT_LT(empty_it(), for_one * 11 / 10) << workload.name;
  }
}

TEST_F(Cache, KeepsASharedPlanUntilTheLastLayerThatPreparedItGoes) {
  set_cache_limit(0);
  Layers layers(3, 0);
  for (const int i : {1, 2}) layers.all[i].prepare(layers.image.view(), layers.image.view());
  layers.all.pop_back();
  EXPECT_EQ(layers.plans_made(), 0);
  layers.all.pop_back();
  EXPECT_EQ(layers.plans_made(), 1);
}

TEST_F(Cache, SharesNoPlanBetweenLayersThatDifferInOneThing) {
  Filled weights({8, 8, 3, 3});
  Filled bias({8});
  Filled wide_operand({1, 1, 1, 4});
  Filled image({1, 8, 4, 4});
  const std::vector<ConvOptions> options{
      {.padding = 1},
      {.padding = Padding::sides(2, 0)},
      {.padding = 2, .dilation = 2},
      {.padding = 1, .transposed = true},
      {.padding = 1, .post_ops = {PostOp::relu()}},
      {.padding = 1, .post_ops = {PostOp::abs()}},
      {.padding = 1, .post_ops = {PostOp::clip(0, 1)}},
      {.padding = 1, .post_ops = {PostOp::clip(0, 2)}},
      {.padding = 1, .post_ops = {PostOp::mul(bias.view())}},
      {.padding = 1, .post_ops = {PostOp::mul(wide_operand.view())}}};
  const auto run = [&](const Conv& conv) {
    Filled result(image.shape);
    conv(image.view(), result.view());
    return result.values;
  };
  std::vector<std::vector<float>> alone;
  for (const ConvOptions& each : options) {
    alone.push_back(run(Conv(weights.view(), each)));
    alone.push_back(run(Conv(weights.view(), bias.view(), each)));
  }
  std::vector<Conv> together;
  for (const ConvOptions& each : options) {
    together.emplace_back(weights.view(), each);
    together.emplace_back(weights.view(), bias.view(), each);
  }
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_EQ(run(together[i]), alone[i]) << i;
}

TEST_F(Cache, MapsEqualCodeOnceForDifferentPlans) {
  const Conv conv(Filled({8, 8, 3, 3}).view(), {.padding = 1, .algorithm = Algorithm::direct});
  const auto bytes_held_for = [&](const std::vector<int64_t>& batches) {
    for (const int64_t batch : batches) {
      const ConstTensor image(nullptr, {batch, 8, 40, 40}, Layout::channels_last);
      conv.scratch_bytes(image, image);
    }
    return empty_it();
  };
  if (isa() == "interpreter") GTEST_SKIP() << "there is no generated code";
  EXPECT_LT(bytes_held_for({11, 12, 13, 14}), 3 * bytes_held_for({11}));
}

TEST_F(Cache, KeepsMostOfACycleThatDoesNotFitAndFollowsANewOne) {
  set_cache_limit(isa() == "interpreter" ? 8 << 20 : 1 << 20);
  Layers layers(200, 0.5F);
  size_t fitting = 1;
  for (; layers.plans_made(fitting) == 1; ++fitting) ASSERT_LT(fitting, 100);
  for (const size_t count : {fitting * 5 / 4, fitting * 2}) {
    for (int pass = 0; pass < 2; ++pass) layers.plans_made(count);
    EXPECT_LE(layers.plans_made(count), count - fitting * 3 / 4);
  }
  Layers others(static_cast<int>(fitting / 2), -0.5F);
  others.plans_made();
  EXPECT_EQ(others.plans_made(), 0);
  for (int pass = 0; pass < 2; ++pass) layers.plans_made(fitting * 3 / 4);
  EXPECT_EQ(layers.plans_made(fitting * 3 / 4), 0);
}

TEST(Buffers, ReuseTheirRoomAmongSmallObjectsThatStay) {
  const auto heap_bytes = [] { return static_cast<int64_t>(mallinfo2().arena); };
  const int64_t before = heap_bytes();
  std::vector<std::vector<char>> staying;
  for (size_t i = 0; i < 2000; ++i) {
    const impl::Buffer passing(30'000);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(passing.bytes()) % 64, 0U);
    for (const size_t bytes : {24, 40, 72}) staying.emplace_back(bytes + i % 3 * 16);
  }
  EXPECT_LT(heap_bytes() - before, 2 << 20);
}

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

TEST_F(Cache, DISABLED_LevelsOffOver100000ImageSizes) {
  Filled weights({16, 16, 3, 3});
  Filled input({1, 16, 400, 250});
  Filled output(input.shape);
  const Conv conv(weights.view(), {.padding = 1});
  int64_t early = 0;
  for (int64_t i = 0; i < 100'000; ++i) {
    const int64_t n = i * 7919 % 100'000;
    const Dims shape{1, 16, 1 + n / 250, 1 + n % 250};
    const ConstTensor x(input.values.data(), shape, Layout::channels_last);
    const Tensor y(output.values.data(), shape, Layout::channels_last);
    conv.scratch_bytes(x, y);
    if (i % 50 == 0) conv(x, y);  // Only planning keeps anything, and running all would be slow.
    if (i == 10'000) early = resident_bytes();
  }
  std::cout << "resident: " << early << " bytes early, " << resident_bytes() << " at last\n";
  EXPECT_LT(resident_bytes(), early + (4 << 20));
  EXPECT_LE(empty_it(), kDefault);
}

}  // namespace
}  // namespace tilefold

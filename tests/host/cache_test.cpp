// Plans and code stay within their bound, however many shapes a program brings.
#include <gtest/gtest.h>
#include <malloc.h>

#include <fstream>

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
  constexpr int64_t kLimit = 256 << 10;
  EXPECT_EQ(set_cache_limit(kLimit), kDefault);
  for (size_t i = 0; i < workloads().size(); ++i) {
    const Workload::Run layer = Trial(workloads()[i]).make_layer();
    for (int64_t width = 1; width <= 24; ++width) Trial(workloads(1, 2, width)[i]).run(layer);
    const int64_t held = empty_it();
    EXPECT_LE(held, kLimit) << workloads()[i].name;
    EXPECT_GT(held, kLimit / 4) << workloads()[i].name;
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

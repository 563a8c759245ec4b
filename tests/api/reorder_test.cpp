// Reorder through the public API.
#include <gtest/gtest.h>

#include <limits>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

TEST(ReorderApi, RoundsToEvenAndSaturates) {
  const std::array<float, 6> x{1, 3, -21, 600, -0.9F, std::nanf("")};
  std::array<uint8_t, 6> q{};
  reorder({x.data(), {6}}, {q.data(), {6}}, {.output = {2.F, 10}});
  EXPECT_EQ(q, (std::array<uint8_t, 6>{10, 12, 0, 255, 10, 0}));
}

TEST(ReorderApi, TakesNewScalesAlongEitherAxisWithEachCall) {
  const std::array<int8_t, 4> q{1, 2, 3, 4};
  std::array<float, 4> x{};
  const auto dequantized = [&](std::array<float, 2> scales, int32_t axis) {
    reorder({q.data(), {2, 2}}, {x.data(), {2, 2}}, {.input = {scales, 1}}, axis);
    return x;
  };
  EXPECT_EQ(dequantized({1, 10}, 1), (std::array<float, 4>{0, 10, 2, 30}));
  EXPECT_EQ(dequantized({2, 5}, 1), (std::array<float, 4>{0, 5, 4, 15}));
  EXPECT_EQ(dequantized({2, 5}, 0), (std::array<float, 4>{0, 2, 10, 15}));
}

TEST(ReorderApi, BlocksChannelsOnTheCallersThreads) {
  Filled x({2, 11, 90, 90});
  std::vector<float> blocked(size_t{2} * 16 * 90 * 90, 7);
  Backwards executor;
  reorder(x.view(), {blocked.data(), x.shape, Layout::blocked8}, {.executor = &executor});
  EXPECT_GT(executor.jobs, 1);
  const size_t second_block = size_t{8} * 90 * 90;
  EXPECT_EQ(blocked[second_block + 8 + 2], x.values[11 + 10]);
  EXPECT_EQ(blocked[second_block + 8 + 3], 0);
}

TEST(ReorderApi, TakesEmptyTensors) {
  reorder({nullptr, {0, 3, 1 << 30}}, {nullptr, {0, 3, 1 << 30}, Layout::blocked16});
}

TEST(ReorderApi, NamesWhatIsWrongAndWritesNothing) {
  std::array<float, 6> x{1, 2, 3, 4, 5, 6};
  std::array<uint8_t, 6> q{};
  const Tensor input(x.data(), {2, 3});
  const Tensor output(q.data(), {2, 3});
  const auto refuses = [&](const char* cause, const Call& call, int32_t axis = 1) {
    expect_error(cause, [&] { reorder(input, output, call, axis); });
  };
  const std::array<float, 3> scales{1, 2, 3};
  refuses("the input has 3 scales, but it must have 1, or one for each of its 2",
          {.input = {scales}}, 0);
  refuses("along axis 2, but the shape (2, 3) has no such axis", {.output = {scales}}, 2);
  refuses("along axis -1", {.output = {scales}}, -1);
  for (const float bad : {0.F, -1.F, std::numeric_limits<float>::infinity(), std::nanf("")}) {
    refuses("but a scale must be positive and finite", {.output = {bad}});
  }
  refuses("zero point 256, but its type u8 holds only 0 to 255", {.output = {.zero_point = 256}});
  refuses("the weights' quantization", {.weights = {2.F}});
  refuses("only post-ops take any", {.operands = input});
  expect_error("must have the input's shape (2, 3)", [&] { reorder(input, {q.data(), {3, 2}}); });
  expect_error("must not overlap", [&] { reorder(input, {q.data(), {2, 3}, {1, 1}}); });
  expect_error("the output overlaps the input", [&] { reorder(input, input); });
  expect_error("its data is NULL", [&] { reorder(input, {nullptr, {2, 3}}); });
  EXPECT_EQ(q, (std::array<uint8_t, 6>{}));
}

}  // namespace
}  // namespace tilefold

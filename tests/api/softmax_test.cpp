// Softmax through the public API.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

TEST(SoftmaxApi, TakesTheLastAxisUnlessToldOtherwise) {
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  const std::array<float, 4> x{1e30F, 1e30F, kMasked, 1e30F};
  std::array<float, 4> y{};
  softmax({x.data(), {2, 2}}, {y.data(), {2, 2}});
  EXPECT_EQ(y, (std::array<float, 4>{0.5F, 0.5F, 0, 1}));
  for (const int32_t axis : {0, -2}) {
    y = {};
    softmax({x.data(), {2, 2}}, {y.data(), {2, 2}}, axis);
    EXPECT_EQ(y, (std::array<float, 4>{1, 0.5F, 0, 0.5F}));
  }
}

TEST(SoftmaxApi, SharesOneLongRowAmongTheCallersThreadsInPlace) {
  std::vector<float> row(size_t{1} << 19, -7);
  const Tensor view(row.data(), {1 << 19});
  Backwards executor;
  softmax(view, view, -1, {.executor = &executor});
  EXPECT_GT(executor.jobs, 1);
  EXPECT_EQ(std::ranges::count(row, 0x1p-19F), std::ssize(row));
}

TEST(SoftmaxApi, TakesEmptyTensors) {
  for (const int32_t axis : {0, 1}) {
    EXPECT_NO_THROW(softmax({nullptr, {0, 1 << 30}}, {nullptr, {0, 1 << 30}}, axis));
  }
}

TEST(SoftmaxApi, NamesWhatIsWrongAndWritesNothing) {
  std::array<float, 7> x{};
  std::array<float, 6> y{};
  std::array<uint8_t, 6> q{};
  const Tensor input(x.data(), {2, 3});
  const Tensor output(y.data(), {2, 3});
  const auto refuses = [&](const char* cause, const Tensor& result, int32_t axis = -1,
                           const Call& call = {}) {
    expect_error(cause, [&] { softmax(input, result, axis, call); });
  };
  refuses("axis is 2, but for the input's shape (2, 3) it must be -2 to 1", output, 2);
  refuses("axis is -3", output, -3);
  refuses("must have the input's shape (2, 3)", {y.data(), {3, 2}});
  refuses("the output has type u8, but it must be f32, bf16 or f16", {q.data(), {2, 3}});
  refuses("must not overlap", {y.data(), {2, 3}, {1, 1}});
  refuses("the output overlaps the input", {x.data() + 1, {2, 3}});
  refuses("the output overlaps the input", {x.data(), {2, 3}, {1, 2}});
  refuses("its data is NULL", {nullptr, {2, 3}});
  refuses("only post-ops take any", output, -1, {.operands = input});
  refuses("the call has scales or zero points", output, -1, {.output = {2.F}});
  EXPECT_EQ(x, (std::array<float, 7>{}));
  EXPECT_EQ(y, (std::array<float, 6>{}));
}

}  // namespace
}  // namespace tilefold

// The group norm for training through the public API.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

// One sample of two channels, whose deviations are 1 and 2.
struct GroupNormApi : testing::Test {
  using Values = std::array<float, 8>;
  using Pair = std::array<float, 2>;

  static Tensor image(Values& values) { return {values.data(), {1, 2, 4}, Layout::channels_first}; }
  static Tensor pair(Pair& values) { return {values.data(), {2}}; }

  GroupNorm norm{0, 0};
  Values x{1e6F, 1e6F, 1e6F + 2, 1e6F + 2, -2, 2, -2, 2};
  Values grad{4, 0, 0, 0, 0, 0, 0, 8};
  Values result{};
  Pair scale{3, 1};
  Pair of_scale{7, 7};
  Pair of_shift{7, 7};
  std::array<float, 6> saved{};
  Tensor statistics{saved.data(), {3, 1, 2}, Layout::channels_first};
};

TEST_F(GroupNormApi, RunsBothPasses) {
  norm.forward(image(x), pair(scale), pair(scale), image(result), statistics);
  EXPECT_EQ(result, (Values{0, 0, 6, 6, 0, 2, 0, 2}));
  norm.backward(image(grad), image(x), pair(scale), statistics, image(result), pair(of_scale),
                pair(of_shift));
  EXPECT_EQ(result, (Values{6, -6, 0, 0, 0, -2, 0, 2}));
  EXPECT_EQ(of_scale, (Pair{-4, 8}));
  EXPECT_EQ(of_shift, (Pair{4, 8}));
  norm.backward(image(grad), image(x), {}, statistics, image(result));
  EXPECT_EQ(result, (Values{2, -2, 0, 0, 0, -2, 0, 2}));
}

TEST_F(GroupNormApi, KeepsNanWithinItsGroup) {
  x[1] = INFINITY;
  norm.forward(image(x), {}, {}, image(result), statistics);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(std::isnan(result[i]), i < 4);
  norm.backward(image(grad), image(x), {}, statistics, image(result));
  for (int i = 0; i < 8; ++i) EXPECT_EQ(std::isnan(result[i]), i < 4);
}

TEST_F(GroupNormApi, GivesGradientsOfZeroForAnEmptyBatch) {
  const Tensor none(nullptr, {0, 2, 4});
  const Tensor no_statistics(nullptr, {3, 0, 2});
  norm.forward(none, {}, {}, none, no_statistics);
  norm.backward(none, none, {}, no_statistics, none, pair(of_scale), pair(of_shift));
  EXPECT_EQ(of_scale, Pair{});
  EXPECT_EQ(of_shift, Pair{});
}

TEST_F(GroupNormApi, NamesWhatIsWrongAndWritesNothing) {
  expect_error("groups is -1", [] { GroupNorm(-1); });
  expect_error("epsilon is", [] { GroupNorm(1, NAN); });
  expect_error("multiple of the 3 groups",
               [&] { GroupNorm(3).forward(image(x), {}, {}, image(result), statistics); });
  expect_error("the shift has shape",
               [&] { norm.forward(image(x), {}, image(grad), image(result), statistics); });
  expect_error("the statistics tensor has shape",
               [&] { norm.forward(image(x), {}, {}, image(result), pair(scale)); });
  expect_error("the output overlaps the input",
               [&] { norm.forward(image(x), {}, {}, image(x), statistics); });
  expect_error("the scale's gradient overlaps the scale", [&] {
    norm.backward(image(grad), image(x), pair(scale), statistics, image(result), pair(scale));
  });
  EXPECT_EQ(result, Values{});
  EXPECT_EQ(saved, (std::array<float, 6>{}));
}

}  // namespace
}  // namespace tilefold

// Tests that the number of threads changes no bit of a result.
#include <gtest/gtest.h>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

class Threads : public testing::Test {
  void TearDown() override { set_num_threads(0); }
};

TEST_F(Threads, DoNotChangeTheBits) {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::direct, Algorithm::winograd}) {
    Example example({.padding = 1, .algorithm = algorithm});
    set_num_threads(1);
    const std::vector<float> alone = example.run();
    for (const int count : {2, 3, 16}) {
      set_num_threads(count);
      EXPECT_EQ(get_num_threads(), count);
      EXPECT_EQ(example.run(), alone);
    }
    Backwards executor;
    EXPECT_EQ(example.run({.executor = &executor}), alone);
    EXPECT_GE(executor.jobs, 2);
  }
}

// Plans differ in whether they add the padding, which would turn an underflow's -0 into +0.
TEST_F(Threads, DoNotChangeTheSignOfZero) {
  Filled w({64, 8, 3, 3});
  Filled x({2, 8, 11, 5});
  Filled y({2, 64, 11, 3});
  std::ranges::fill(w.values, 1e-25F);
  std::ranges::fill(x.values, -1e-25F);
  const std::vector<float> bias(64, -0.F);
  const ConvOptions options{.padding = {1, 0}, .algorithm = Algorithm::direct};
  for (const Conv& conv : {Conv(w.view(), options), Conv(w.view(), {bias.data(), {64}}, options)}) {
    conv(x.view(), y.view());
    EXPECT_EQ(std::ranges::count_if(y.values, [](float value) { return std::signbit(value); }), 0);
  }
}

}  // namespace
}  // namespace tilefold

// A convolution measures a large result for the norm after it, and that changes no bit.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "base/cpu.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold {
namespace {

bool has_plan(const std::vector<Step>& steps, const std::string& ending) {
  return std::ranges::any_of(steps, [&](const Step& step) { return step.plan.ends_with(ending); });
}

TEST(Measuring, OfALargeResultGivesTheBitsOfASeparatePass) {
  constexpr int64_t kChannels = 64;
  constexpr int64_t kWidth = 101;
  const int64_t rows = 5 * impl::host_cpu().tuning.l2_bytes / (kChannels * kWidth * 4);
  const Dims shape{1, kChannels, rows, kWidth};
  std::mt19937 random(1);
  std::vector<float> image(rows * kWidth);
  std::vector<float> weights(kChannels * 9);
  for (float& value : image) value = float(random() % 1000);
  for (float& value : weights) value = float(random() % 1000) / 333 - 1.5F;

  // The convolution's result is an output too, so that a second network can normalise it.
  Network both;
  const Value y = both.conv(both.input(4), {weights.data(), {kChannels, 1, 3, 3}}, {},
                            {.padding = 1, .algorithm = Algorithm::direct});
  both.output(y);
  both.output(both.group_norm(y, 8));
  both.output(both.instance_norm(y));
  Network norms;
  const Value given = norms.input(4);
  norms.output(norms.group_norm(given, 8));
  norms.output(norms.instance_norm(given));

  std::vector results(5, std::vector<float>(kChannels * image.size()));
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (auto& result : results) tensors.emplace_back(result.data(), shape, Layout::channels_last);
  const ConstTensor x(image.data(), {1, 1, rows, kWidth});
  const std::vector<Step> steps = both.profile(x, std::span(tensors).first(3));
  EXPECT_TRUE(has_plan(steps, "with moments"));
  EXPECT_EQ(std::ranges::count(steps, "given moments", &Step::plan), 2);
  EXPECT_FALSE(has_plan(norms.profile(tensors[0], std::span(tensors).last(2)), "given moments"));
  EXPECT_TRUE(results[1] == results[3]);
  EXPECT_TRUE(results[2] == results[4]);

  const ConstTensor small(nullptr, {1, 1, 8, 8});
  const std::vector outputs(3, Tensor(nullptr, {1, kChannels, 8, 8}));
  EXPECT_FALSE(has_plan(both.steps(small, outputs), "with moments"));
}

TEST(Measuring, IsLeftToASeparatePassAfterWinograd) {
  std::mt19937 random(1);
  std::vector<float> weights(32 * 32 * 9);
  for (float& value : weights) value = float(random() % 1000) / 333 - 1.5F;
  Network network;
  network.output(
      network.instance_norm(network.conv(network.input(4), {weights.data(), {32, 32, 3, 3}}, {},
                                         {.padding = 1, .algorithm = Algorithm::winograd})));
  const Tensor image(nullptr, {1, 32, 512, 512});
  const std::vector<Step> steps = network.steps(image, image);
  EXPECT_FALSE(has_plan(steps, "with moments"));
  EXPECT_EQ(std::ranges::count(steps, "moments", &Step::plan), 1);
}

}  // namespace
}  // namespace tilefold

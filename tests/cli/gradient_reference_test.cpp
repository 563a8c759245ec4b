#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "cli/ops/core/array.hpp"
#include "reference/conv.hpp"
#include "reference/lrn.hpp"

namespace tilefold::cli {
namespace {

// Small integers, with the first axis fastest.
class Integers {
 public:
  Integers(const Shape& shape, uint64_t seed) : values_(element_count(shape)) {
    Random random(seed);
    for (float& value : values_) value = random.small_integer();
    view = {values_.data(), shape, Shape(shape.size())};
    std::exclusive_scan(shape.begin(), shape.end(), view.strides.begin(), 1, std::multiplies<>());
  }

  View view;

 private:
  std::vector<float> values_;
};

double inner(const View& view, const std::function<double(const Index&)>& other) {
  double total = 0;
  for_each_index(view.shape, [&](const Index& index) { total += view[index] * other(index); });
  return total;
}

TEST(Reference, TransposedMatchesAWorkedExample) {
  std::vector<float> input = {1, 2, 3};
  std::vector<float> weights = {1, 10, 100};
  const ConvAxis axis{.input = 3, .output = 7, .kernel = 3, .stride = 2, .padding = 1};
  const ConvShape shape{.axes = {axis}, .transposed = true};
  std::vector<double> outputs;
  for_each_index(shape.output(), [&](const Index& index) {
    outputs.push_back(conv_output(shape, {input.data(), {1, 1, 3}, {3, 3, 1}},
                                  {weights.data(), {1, 1, 3}, {3, 3, 1}}, index));
  });
  EXPECT_THAT(outputs, testing::ElementsAre(10, 102, 20, 203, 30, 300, 0));
}

TEST(Reference, GradientsAreAdjoints) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const auto up_to = [&](int64_t most) { return 1 + random.below(most); };
    const int64_t groups = up_to(2);
    ConvShape shape{up_to(2), groups, groups * up_to(5), groups * up_to(3), {}, trial % 2 == 0};
    shape.axes.resize(up_to(3));
    for (ConvAxis& axis : shape.axes) {
      axis = {up_to(6), up_to(6), up_to(3), up_to(3), up_to(2), up_to(5) - 2};
    }
    const Integers x(shape.input(), 1);
    const Integers w(shape.weights(), 2);
    const Integers g(shape.output(), 3);
    const auto against = [&](const Integers& tensor, auto sum, const View& a, const View& b) {
      return inner(tensor.view, [&](const Index& index) { return sum(shape, a, b, index); });
    };
    const double forward = against(g, conv_output, x.view, w.view);
    EXPECT_EQ(against(x, data_gradient, g.view, w.view), forward) << trial;
    EXPECT_EQ(against(w, weight_gradient, g.view, x.view), forward) << trial;
  }
}

TEST(Reference, AnAdjointWalksOnlyTheInputsOfAVastKernel) {
  constexpr int64_t kTaps = int64_t{1} << 44;
  std::array<float, 3> values = {1, 2, 5};
  const ConvShape shape{.axes = {{.input = 2, .output = kTaps + 1, .kernel = kTaps}},
                        .transposed = true};
  const View input{values.data(), {1, 1, 2}, {0, 0, 1}};
  const View weights{&values[2], {1, 1, kTaps}, {0, 0, 0}};
  EXPECT_EQ(conv_output(shape, input, weights, {0, 0, 0}), 5);
  EXPECT_EQ(conv_output(shape, input, weights, {0, 0, kTaps - 1}), 15);
  EXPECT_EQ(conv_output(shape, input, weights, {0, 0, kTaps}), 10);
}

TEST(Reference, LrnMatchesAWorkedExample) {
  std::vector<float> values = {1, 2, 3, 4};
  LrnReference lrn{.size = 2, .before = 1, .after = 0, .alpha = 4, .beta = 1, .k = 3};
  const View channels{values.data(), {1, 4}, {4, 1}};
  EXPECT_DOUBLE_EQ(lrn.output(channels, {0, 0}), 1.0 / (3 + 2 * 1));
  EXPECT_DOUBLE_EQ(lrn.output(channels, {0, 2}), 3.0 / (3 + 2 * 13));
  lrn.within = true;
  EXPECT_DOUBLE_EQ(lrn.output({values.data(), {1, 1, 2, 2}, {4, 4, 2, 1}}, {0, 0, 1, 1}), 4.0 / 33);
}

TEST(Reference, LrnGradientMatchesFiniteDifferences) {
  constexpr float kStep = 0x1p-10F;
  const Integers x({2, 5, 4, 3}, 1);
  const Integers g(x.view.shape, 2);
  for (const bool within : {false, true}) {
    const LrnReference lrn{.size = 4, .before = 2, .after = 1, .within = within, .alpha = 0.5F};
    const auto loss_with = [&](const Index& moved, float step) {
      x.view[moved] += step;
      const double loss = inner(g.view, [&](const Index& i) { return lrn.output(x.view, i); });
      x.view[moved] -= step;
      return loss;
    };
    for_each_index(x.view.shape, [&](const Index& i) {
      EXPECT_NEAR(lrn.gradient(g.view, x.view)(i),
                  (loss_with(i, kStep) - loss_with(i, -kStep)) / (2 * kStep), 1e-6);
    });
  }
}

}  // namespace
}  // namespace tilefold::cli

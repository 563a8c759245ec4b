// Gradients, transposed convolution and replaced weights, through the public API.
#include <gtest/gtest.h>

#include <limits>
#include <utility>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

TEST(TrainingConv, GivesTheGradientsOfAWorkedExample) {
  const TrainingConv conv({1, 1, 3}, {.stride = 2, .padding = 1});
  const std::vector<float> x{1, 2, 3, 4};
  const std::vector<float> w{10, 20, 30};
  const std::vector<float> grad_y{1, -2};
  const float bias = 5;
  ASSERT_EQ(conv.output_shape({1, 1, 4}), Dims({1, 1, 2}));

  std::vector<float> y(2);
  conv.forward({x.data(), {1, 1, 4}}, {w.data(), {1, 1, 3}}, ConstTensor(&bias, {1}),
               {y.data(), {1, 1, 2}});
  EXPECT_EQ(y, std::vector<float>({85, 205}));

  std::vector<float> grad_x(4);
  conv.backward_data({grad_y.data(), {1, 1, 2}}, {w.data(), {1, 1, 3}}, {grad_x.data(), {1, 1, 4}});
  EXPECT_EQ(grad_x, std::vector<float>({20, 10, -40, -60}));

  std::vector<float> grad_w(3);
  float grad_bias = 0;
  conv.backward_weights({grad_y.data(), {1, 1, 2}}, {x.data(), {1, 1, 4}},
                        {grad_w.data(), {1, 1, 3}}, Tensor(&grad_bias, {1}));
  EXPECT_EQ(grad_w, std::vector<float>({-4, -5, -6}));
  EXPECT_EQ(grad_bias, -1);
}

TEST(TransposedConv, CropsItsPaddingAndAppendsItsOutputPadding) {
  const std::vector<float> x{1, 2};
  const std::vector<float> w{10, 20};
  const float bias = 1;
  const Conv conv(
      {w.data(), {1, 1, 2}}, ConstTensor(&bias, {1}),
      {.stride = 3, .padding = Padding::sides(1, 0), .transposed = true, .output_padding = 2});
  ASSERT_EQ(conv.output_shape({1, 1, 2}), Dims({1, 1, 6}));
  std::vector<float> y(6);
  conv({x.data(), {1, 1, 2}}, {y.data(), {1, 1, 6}});
  EXPECT_EQ(y, std::vector<float>({21, 1, 21, 41, 1, 1}));
}

// All three passes of one layer.
struct Step {
  Step(const Dims& weight_shape, const Dims& input_shape, const ConvOptions& options)
      : conv(weight_shape, options),
        w(weight_shape),
        x(input_shape),
        grad_y(conv.output_shape(input_shape)) {}

  std::vector<std::vector<float>> run(const Call& call = {}) {
    Filled y(grad_y.shape);
    Filled grad_x(x.shape);
    Filled grad_w(w.shape);
    Filled grad_bias({grad_y.shape[1]});
    conv.forward(x.view(), w.view(), {}, y.view(), call);
    conv.backward_data(grad_y.view(), w.view(), grad_x.view(), call);
    conv.backward_weights(grad_y.view(), x.view(), grad_w.view(), grad_bias.view(), call);
    return {y.values, grad_x.values, grad_w.values, grad_bias.values};
  }

  TrainingConv conv;
  Filled w;
  Filled x;
  Filled grad_y;
};

TEST(TrainingConv, GivesTheSameBitsOnAnyThreadsAndScratch) {
  std::array steps{
      Step({80, 40, 3, 3}, {3, 40, 30, 30}, {.padding = 1}),
      Step({24, 20, 1, 1}, {4, 20, 50, 50}, {}),
      Step({48, 1, 3, 3}, {4, 48, 40, 40}, {.stride = 2, .padding = 1, .groups = 48}),
      Step({40, 3, 4, 4}, {4, 40, 20, 20}, {.stride = 2, .padding = 1, .transposed = true})};
  for (Step& step : steps) {
    set_num_threads(1);
    const auto alone = step.run();
    set_num_threads(3);
    EXPECT_EQ(step.run(), alone);

    Backwards executor;
    Filled bias({step.grad_y.shape[1]});
    size_t bytes =
        step.conv.scratch_bytes(Pass::backward_weights, step.x.view(), step.w.view(), bias.view(),
                                step.grad_y.view(), {.executor = &executor});
    for (const Pass pass : {Pass::forward, Pass::backward_data}) {
      bytes = std::max(bytes, step.conv.scratch_bytes(pass, step.x.view(), step.w.view(), {},
                                                      step.grad_y.view(), {.executor = &executor}));
    }
    std::vector<std::byte> scratch(bytes + 1, std::byte{0xff});
    EXPECT_EQ(step.run({.scratch = std::span(scratch).subspan(1), .executor = &executor}), alone);
    EXPECT_GT(executor.jobs, 0);
  }
  set_num_threads(0);
}

TEST(TrainingConv, AnEmptyBatchHasGradientsOfZero) {
  const auto results = Step({4, 3, 3}, {0, 3, 9}, {}).run();
  EXPECT_EQ(results[2], std::vector<float>(36));
  EXPECT_EQ(results[3], std::vector<float>(4));
}

TEST(TrainingConv, RefusesWhatDoesNotFitAndWritesNothing) {
  Step step({8, 6, 3, 3}, {2, 6, 9, 9}, {.stride = 2});
  const TrainingConv& conv = step.conv;
  Filled wrong({2, 8, 5, 4});
  Filled bias({7});
  const std::vector<float> x = step.x.values;
  const std::vector<float> w = step.w.values;
  const std::string both =
      "the output's gradient has shape (2, 8, 5, 4), but an input of shape (2, 6, 9, 9) gives (2, "
      "8, 4, 4)";
  expect_error(both, [&] { conv.backward_data(wrong.view(), step.w.view(), step.x.view()); });
  expect_error(both, [&] { conv.backward_weights(wrong.view(), step.x.view(), step.w.view()); });
  expect_error(
      "the weights' gradient has shape (2, 8, 5, 4), but the layer's weights have shape (8, 6, 3, "
      "3)",
      [&] { conv.backward_weights(step.grad_y.view(), step.x.view(), wrong.view()); });
  expect_error("the bias's gradient has shape (7)", [&] {
    conv.backward_weights(step.grad_y.view(), step.x.view(), step.w.view(), bias.view());
  });
  expect_error("the weights' gradient overlaps the bias's gradient", [&] {
    conv.backward_weights(step.grad_y.view(), step.x.view(), step.w.view(),
                          Tensor(step.w.values.data(), {8}));
  });
  expect_error("the input's gradient overlaps the weight tensor", [&] {
    conv.backward_data(step.grad_y.view(), {step.x.values.data(), step.w.shape}, step.x.view());
  });
  expect_error("its elements must not overlap", [&] {
    conv.backward_weights(step.grad_y.view(), step.x.view(),
                          {step.w.values.data(), step.w.shape, {0, 9, 3, 1}});
  });
  expect_error("the data gradient takes none", [&] {
    conv.prepare(Pass::backward_data, step.x.view(), step.w.view(), bias.view(),
                 step.grad_y.view());
  });
  expect_error("pass is 3", [&] {
    conv.prepare(static_cast<Pass>(3), step.x.view(), step.w.view(), {}, step.grad_y.view());
  });
  expect_error("takes none", [&] {
    const TrainingConv fused({8, 6, 3}, {.post_ops = {PostOp::relu()}});
  });
  EXPECT_EQ(step.x.values, x);
  EXPECT_EQ(step.w.values, w);
}

TEST(TransposedConv, RefusesOptionsThatMakeNoSense) {
  const std::vector<std::pair<std::string, ConvOptions>> cases{
      {"needs explicit padding", {.padding = Padding::same(), .transposed = true}},
      {"output_padding is 2 on spatial axis 0",
       {.stride = 2, .transposed = true, .output_padding = 2}},
      {"output_padding is -1", {.transposed = true, .output_padding = -1}},
      {"only a transposed convolution may have any", {.stride = 2, .output_padding = 1}},
      {"must divide the weights' 8 input channels", {.groups = 3, .transposed = true}},
      {"more than the padding's 8", {.padding = 4, .transposed = true}},
  };
  for (const auto& test : cases) {
    expect_error(test.first, [&] { TrainingConv({8, 6, 3}, test.second).output_shape({1, 8, 5}); });
  }
  expect_error("so the input needs 8 channels, but it has 6", [] {
    TrainingConv({8, 6, 3}, {.transposed = true}).output_shape({1, 6, 5});
  });
}

TEST(SetWeights, LeavesALayerAsIfMadeFromThem) {
  for (const ConvOptions& options : {ConvOptions{.padding = 1, .algorithm = Algorithm::winograd},
                                     ConvOptions{.stride = 2, .padding = 1, .transposed = true}}) {
    Filled weights({72, 72, 3, 3});
    Filled bias({72});
    Filled input({1, 72, 12, 12});
    Conv conv(weights.view(), bias.view(), options);
    const auto bits = [&](const Conv& layer) {
      Filled output(layer.output_shape(input.shape));
      layer(input.view(), output.view());
      std::ranges::replace_if(
          output.values, [](float value) { return std::isnan(value); }, -1e30F);
      return output.values;
    };
    std::vector<float> previous = bits(conv);
    for (const float value : {5.F, std::numeric_limits<float>::infinity(), -3.F}) {
      weights.values.back() = value;
      bias.values[1] += 1;
      Backwards executor;
      conv.set_weights(weights.view(), bias.view(), {.executor = &executor});
      EXPECT_GT(executor.jobs, 0);
      EXPECT_NE(std::exchange(previous, bits(conv)), bits(conv));
      EXPECT_EQ(previous, bits(Conv(weights.view(), bias.view(), options)));
    }
    weights.values.front() = 9;
    expect_error("the new bias has shape (1, 72, 12, 12)",
                 [&] { conv.set_weights(weights.view(), input.view()); });
    expect_error("but the layer's weights have shape (72, 72, 3, 3)",
                 [&] { conv.set_weights(input.view()); });
    EXPECT_EQ(bits(conv), previous);
  }
}

}  // namespace
}  // namespace tilefold

// Winograd against direct convolution, on problems small enough for the interpreter under QEMU.
#include <gtest/gtest.h>

#include "api/inspect.hpp"
#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

bool runs_winograd(const Conv& conv, const ConstTensor& x, const ConstTensor& y) {
  return inspect::explain([&] { conv.scratch_bytes(x, y); }).winograd;
}

// Equal bits would mean that Winograd had handed its tiles to the direct kernels.
void expect_only_rounding(const Filled& winograd, const Filled& direct) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < direct.values.size(); ++i) {
    error = std::hypot(error, winograd.values[i] - direct.values[i]);
    size = std::hypot(size, direct.values[i]);
  }
  EXPECT_GT(error, 0);
  EXPECT_LT(error, 2e-5 * size);
}

// A plain sine would nearly cancel in every sum.
Filled noise(const Dims& shape) {
  Filled tensor(shape);
  for (float& value : tensor.values) value = std::sin(1000 * value);
  return tensor;
}

TEST(WinogradApi, AgreesWithDirectInEveryRank) {
  const std::array<std::array<Dims, 2>, 3> problems{{{{{3, 5, 7}, {2, 5, 19}}},
                                                     {{{3, 5, 3, 3}, {1, 5, 7, 9}}},
                                                     {{{3, 2, 3, 3, 3}, {1, 2, 3, 4, 5}}}}};
  for (const auto& [weight_shape, input_shape] : problems) {
    Filled w = noise(weight_shape);
    Filled x = noise(input_shape);
    const auto run = [&](Algorithm algorithm) {
      const Conv conv(w.view(), {.padding = 1, .algorithm = algorithm});
      Filled y(conv.output_shape(x.shape));
      conv(x.view(), y.view());
      EXPECT_EQ(runs_winograd(conv, x.view(), y.view()), algorithm == Algorithm::winograd);
      return y;
    };
    expect_only_rounding(run(Algorithm::winograd), run(Algorithm::direct));
  }
}

TEST(WinogradApi, AgreesWithDirectInBothGradients) {
  Filled w = noise({3, 5, 3, 3});
  Filled x = noise({1, 5, 7, 9});
  Filled grad_y = noise({1, 3, 7, 9});
  const auto run = [&](Algorithm algorithm) {
    const TrainingConv conv(w.shape, {.padding = 1, .algorithm = algorithm});
    std::array gradients{Filled(x.shape), Filled(w.shape)};
    conv.backward_data(grad_y.view(), w.view(), gradients[0].view());
    conv.backward_weights(grad_y.view(), x.view(), gradients[1].view());
    return gradients;
  };
  const std::array winograd = run(Algorithm::winograd);
  const std::array direct = run(Algorithm::direct);
  expect_only_rounding(winograd[0], direct[0]);
  expect_only_rounding(winograd[1], direct[1]);
}

TEST(WinogradApi, GivesTheSameSumsAsDirectInInt8) {
  const Dims weight_shape{3, 5, 3, 3};
  const Dims input_shape{1, 5, 7, 9};
  const Dims output_shape{1, 3, 7, 9};
  std::vector<int8_t> w(weight_shape.product());
  std::vector<uint8_t> x(input_shape.product());
  for (size_t i = 0; i < w.size(); ++i) w[i] = static_cast<int8_t>(i * 73);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<uint8_t>(i * 101);
  const auto run = [&](Algorithm algorithm) {
    const Conv conv({w.data(), weight_shape}, {.padding = 1, .algorithm = algorithm});
    std::vector<int32_t> sums(output_shape.product());
    const ConstTensor input(x.data(), input_shape);
    const Tensor output(sums.data(), output_shape);
    conv(input, output, {.input = {.zero_point = 100}});
    EXPECT_EQ(runs_winograd(conv, input, output), algorithm == Algorithm::winograd);
    return sums;
  };
  EXPECT_EQ(run(Algorithm::winograd), run(Algorithm::direct));
}

}  // namespace
}  // namespace tilefold

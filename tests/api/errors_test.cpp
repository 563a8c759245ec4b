// Bad input gets an error that names the cause, and changes nothing.
#include <gtest/gtest.h>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

TEST(Errors, InOptions) {
  Filled wrong_length({7});
  const auto winograd = Algorithm::winograd;
  const std::vector<std::pair<std::string, ConvOptions>> cases{
      {"stride is 0 on spatial axis 1", {.stride = {1, 0}}},
      {"stride has 3 entries", {.stride = {1, 1, 1}}},
      {"padding is -1", {.padding = -1}},
      {"dilation is 4294967296", {.dilation = int64_t{1} << 32}},
      {"groups is 3, but it must divide the weights' 40", {.groups = 3}},
      {"groups is 0", {.groups = 0}},
      {"algorithm is 9", {.algorithm = static_cast<Algorithm>(9)}},
      {"as long as its stride, but on spatial axis 0 they are 3 and 4",
       {.stride = 4, .algorithm = winograd}},
      {"no common factor", {.stride = 2, .dilation = 2, .algorithm = winograd}},
      {"needs windows that overlap", {.stride = 3, .algorithm = winograd}},
      {"max_packed_bytes is 10", {.algorithm = winograd, .max_packed_bytes = 10}},
      {"post-op 1 has the unknown kind 40", {.post_ops = {PostOp::abs(), {40}}}},
      {"post-op 0 has a parameter that is NaN", {.post_ops = {PostOp::relu(std::nanf(""))}}},
      {"its kind takes none", {.post_ops = {{TILEFOLD_POST_TANH, 0, 0, 1.F}}}},
      {"post-op 0 has shape (7)", {.post_ops = {PostOp::add(wrong_length.view())}}},
      {"257 post-ops", {.post_ops = std::vector(257, PostOp::abs())}},
  };
  for (const auto& test : cases) {
    expect_error(test.first, [&] { const Example example(test.second); });
  }
}

TEST(Errors, InWeights) {
  const std::array<float, 50> w{};
  expect_error("1 to 3 kernel axes", [&] { const Conv conv({w.data(), {5, 5}}); });
  expect_error("must not be empty", [&] { const Conv conv({w.data(), {5, 0, 3}}); });
  expect_error("data is NULL", [&] { const Conv conv({nullptr, {1, 1, 3}}); });
  expect_error("bias has shape (3)", [&] {
    const Conv conv({w.data(), {2, 1, 3}}, ConstTensor(w.data(), {3}));
  });
}

TEST(Errors, InACallLeaveTheOutputAlone) {
  Example example;
  const Conv& conv = example.conv;
  const Tensor x = example.input.view();
  const Tensor y = example.output.view();
  float* const data = example.output.values.data();
  const std::vector<float> before = example.output.values;
  const std::array<ConstTensor, 1> operands{x};
  const int64_t huge = int64_t{1} << 40;

  expect_error("needs 24 channels, but it has 40", [&] { conv(y, y); });
  expect_error("needs 4 dimensions", [&] { conv({data, {24, 5, 5}}, y); });
  expect_error("gives (2, 40, 17, 19)", [&] { conv(x, {data, {2, 40, 17, 18}}); });
  expect_error("only its batch may be empty", [&] { conv.output_shape({1, 24, 0, 4}); });
  expect_error("extents must lie in", [&] { conv.output_shape({-1, 24, 4, 4}); });
  expect_error("fewer than 2^50 elements", [&] { conv.output_shape({huge, 24, huge, 4}); });
  expect_error("the kernel spans 3", [&] {
    Example(ConvOptions{}).conv.output_shape({1, 24, 2, 4});
  });
  expect_error("overlaps the input", [&] { conv({data, x.shape()}, y); });
  expect_error("must not overlap", [&] { conv(x, {data, y.shape(), {0, 1, 760, 40}}); });
  expect_error("take 0 operands", [&] { conv(x, y, {.operands = operands}); });

  const Example adding({.padding = 1, .post_ops = {PostOp::add()}});
  const std::array<ConstTensor, 1> transposed{ConstTensor(data, y.shape())};
  expect_error("take 1 operands", [&] { adding.conv(x, y); });
  expect_error("does not broadcast", [&] { adding.conv(x, y, {.operands = operands}); });
  expect_error("overlaps operand 0", [&] { adding.conv(x, y, {.operands = transposed}); });
  expect_error("thread count is -1", [] { set_num_threads(-1); });
  EXPECT_EQ(example.output.values, before);
}

TEST(Errors, InTheCStructs) {
  Example example;
  const tilefold_tensor weights = *example.weights.view().c_tensor();
  tilefold_conv* conv = nullptr;
  const auto create = [&](const tilefold_tensor* tensor) {
    detail::check(tilefold_conv_create(tensor, nullptr, nullptr, &conv));
  };
  const auto changed = [&](auto tilefold_tensor::*field, int value) {
    tilefold_tensor tensor = weights;
    tensor.*field = value;
    create(&tensor);
  };
  expect_error("is NULL", [&] { create(nullptr); });
  expect_error("has size 8", [&] { changed(&tilefold_tensor::size, 8); });
  expect_error("has type 0", [&] { changed(&tilefold_tensor::type, 0); });
  expect_error("has 6 dimensions", [&] { changed(&tilefold_tensor::rank, 6); });
  expect_error("the layer is NULL",
               [&] { detail::check(tilefold_conv_run(conv, &weights, &weights, nullptr)); });
  EXPECT_EQ(conv, nullptr);
}

}  // namespace
}  // namespace tilefold

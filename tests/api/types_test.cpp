// Number types, scales and zero points through the public API.
#include <gtest/gtest.h>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

// One input channel to two output channels, with a kernel of 2.
struct Int8Example {
  explicit Int8Example(const ConvOptions& options = {.padding = Padding::sides(1, 0)})
      : conv({w.data(), {2, 1, 2}}, options) {}

  void run(const Call& call) { conv({x.data(), {1, 1, 3}}, {y.data(), {1, 2, 3}}, call); }

  std::array<int8_t, 4> w{1, 2, -128, 127};
  std::array<uint8_t, 3> x{15, 255, 0};
  std::array<int8_t, 6> y{};
  Conv conv;
};

TEST(Int8Layer, ComputesAKnownResult) {
  Int8Example example;
  const std::array scales{1.F, 0.01F};
  const std::array zero_points{-100, 3};
  // The sums are 10, 495, 225 and 635, 30475, -32630.
  example.run({.input = {0.5F, 10}, .weights = {scales}, .output = {2.F, zero_points}});
  EXPECT_EQ(example.y, (std::array<int8_t, 6>{-98, 24, -44, 5, 79, -79}));
  example.run({});
  EXPECT_EQ(example.y, (std::array<int8_t, 6>{30, 127, 127, 127, 127, -128}));
}

TEST(Errors, InScalesAndZeroPointsLeaveTheOutputAlone) {
  Int8Example example;
  example.run({.input = {1.F, 0}, .weights = {1.F}, .output = {1.F, 0}});
  const auto before = example.y;
  const std::array second_bad{1.F, -2.F};
  const std::array three{1.F, 1.F, 1.F};
  const std::array two_zero_points{0, 128};
  const std::vector<std::pair<std::string, Call>> cases{
      {"the input has the scale 0, but a scale must be positive and finite", {.input = {0.F}}},
      {"the input has the scale 1e-40", {.input = {1e-40F}}},
      {"the output has the scale inf", {.output = {INFINITY}}},
      {"the weight tensor has the scale nan", {.weights = {NAN}}},
      {"the scale -2 for channel 1", {.weights = {second_bad}}},
      // This call has the same kinds of values as an earlier one, so its plan exists already.
      {"the output has the scale -1", {.input = {1.F, 0}, .weights = {1.F}, .output = {-1.F, 0}}},
      {"the input has the zero point -1, but its type u8 holds only 0 to 255", {.input = {{}, -1}}},
      {"the input has the zero point 256", {.input = {{}, 256}}},
      {"the output has the zero point 128, but its type s8 holds only -128 to 127",
       {.output = {{}, two_zero_points}}},
      {"the input has 3 scales, but a convolution takes one", {.input = {three}}},
      {"has 3 scales, but it must have 1, or one for each of its 2 channels", {.weights = {three}}},
      {"the output has 3 scales", {.output = {three}}},
      {"the input has 2 zero points", {.input = {{}, two_zero_points}}},
      {"the weights have zero points, but only the input and the output may", {.weights = {{}, 1}}},
  };
  for (const auto& test : cases) expect_error(test.first, [&] { example.run(test.second); });
  EXPECT_EQ(example.y, before);
  expect_error("only a convolution with s8 weights and a reorder",
               [] { Example().run({.output = {2.F}}); });
}

TEST(Errors, NameEachCombinationOfTypesThatIsLacking) {
  const std::array<std::pair<Type, std::string>, 6> types{{{Type::f32, "f32"},
                                                           {Type::bf16, "bf16"},
                                                           {Type::f16, "f16"},
                                                           {Type::s8, "s8"},
                                                           {Type::u8, "u8"},
                                                           {Type::s32, "s32"}}};
  std::array<std::array<int32_t, 1>, 3> memory{};
  const auto tensor = [&](int index, Type type) {
    return Tensor({&memory[index], type}, {1, 1, 1});
  };
  for (const auto& w : types) {
    if (w.first > Type::s8) {
      expect_error("the weights are " + w.second + ", but they must be f32, bf16, f16 or s8",
                   [&] { const Conv conv(tensor(0, w.first)); });
      continue;
    }
    const Conv conv(tensor(0, w.first));
    for (const auto& x : types) {
      for (const auto& y : types) {
        const auto run = [&] { conv(tensor(1, x.first), tensor(2, y.first)); };
        if (w.first == Type::s8 ? x.first == Type::u8 || x.first == Type::s8
                                : std::max(x.first, y.first) <= Type::f16) {
          EXPECT_NO_THROW(run());
        } else {
          expect_error(
              x.second + ", " + w.second + " and " + y.second +
                  ", but they must each be f32, bf16 or f16, or else u8 or s8, s8 and any type",
              run);
        }
      }
    }
  }
  expect_error("s8, but it must be f32, bf16 or f16", [&] {
    TrainingConv({1, 1, 1}).backward_data(tensor(2, Type::f32), tensor(0, Type::s8),
                                          tensor(1, Type::f32));
  });
}

TEST(Errors, InTypedWeightsAndSums) {
  const std::vector<int8_t> lowest(65794, -128);
  expect_error("or a sum might not fit 32 bits", [&] {
    const Conv conv({lowest.data(), {1, 65794, 1}});
  });
  expect_error("only activations may be blocked", [&] {
    const Conv conv({lowest.data(), {8, 8, 3, 3}, Layout::blocked8});
  });
  expect_error("the new weights are f32, but the layer's are s8", [] {
    Int8Example().conv.set_weights(Filled({2, 1, 2}).view());
  });
  const auto run_with = [](const PostOp& op) {
    Int8Example({.padding = Padding::sides(1, 0), .post_ops = {op}}).run({});
  };
  expect_error("reads the output as f16, but the output is s8",
               [&] { run_with(PostOp::sum(1, 0, Type::f16)); });
  expect_error("a sum has the zero point -1, but its type u8",
               [&] { run_with(PostOp::sum(1, -1, Type::u8)); });
  expect_error("but it is no sum",
               [&] { run_with({.kind = TILEFOLD_POST_ABS, .sum_zero_point = 1}); });
}

}  // namespace
}  // namespace tilefold

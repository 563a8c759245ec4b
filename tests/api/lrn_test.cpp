// Local response normalisation through the public API.
#include <gtest/gtest.h>

#include <limits>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

// With beta -1, k 0 and an alpha that cancels the division by the window's size, the output for an
// input of 1 is its window's sum of squares.
TEST(LrnApi, LaysEvenWindowsByConvention) {
  const std::array<float, 5> x{2, 4, 1, 8, 16};
  for (const auto& [convention, sum] : {std::pair{LrnConvention::pytorch, 4 + 16 + 1 + 64},
                                        {LrnConvention::onnx, 16 + 1 + 64 + 256},
                                        {LrnConvention::onednn, 16 + 1 + 64}}) {
    for (const auto& [region, shape] : {std::pair{LrnRegion::across_channels, Dims{1, 5}},
                                        {LrnRegion::within_channel, Dims{1, 1, 5}}}) {
      std::array<float, 5> y{};
      Lrn(4, {4, -1, 0, region, convention})({x.data(), shape}, {y.data(), shape});
      EXPECT_FLOAT_EQ(y[2], sum);
    }
  }
}

TEST(LrnApi, GivesZeroBesideASquareThatOverflows) {
  for (const float beta : {0.75F, 0.5F, 1.F, 0.6F}) {
    const std::array<float, 2> x{1e30F, 1};
    std::array<float, 2> y{7, 7};
    Lrn(3, {.beta = beta})({x.data(), {1, 2}}, {y.data(), {1, 2}});
    EXPECT_EQ(y, (std::array<float, 2>{0, 0})) << beta;
  }
}

TEST(LrnApi, GivesTheSameBitsOnThePoolAndWithABroadcastGradient) {
  Filled x({3, 40, 30, 31});
  const std::vector<float> ones(x.values.size(), 1);
  const Lrn lrn(5, {.alpha = 1});
  Filled first(x.shape);
  set_num_threads(1);
  lrn.backward({ones.data(), x.shape, Layout::channels_last}, x.view(), first.view());
  set_num_threads(3);
  for (const Dims& strides : {x.view().strides(), Dims{0, 0, 0, 0}}) {
    Filled second(x.shape);
    lrn.backward({ones.data(), x.shape, strides}, x.view(), second.view());
    EXPECT_TRUE(first.values == second.values);
  }
}

TEST(LrnApi, TakesAnEmptyBatchAndNeedsNoMoreScratchForALargeOne) {
  const Lrn lrn(5, {.region = LrnRegion::within_channel});
  const Tensor empty(nullptr, {0, 8, 50, 50});
  const Tensor large(nullptr, {4096, 8, 50, 50});
  lrn(empty, empty);
  lrn.backward(empty, empty, empty);
  EXPECT_EQ(lrn.scratch_bytes(Pass::backward_data, empty, empty, empty),
            lrn.scratch_bytes(Pass::backward_data, large, large, large));
}

TEST(LrnApi, TakesEmptyTensorsOfAnyExtents) {
  constexpr int64_t kLong = int64_t{1} << 49;
  const Lrn lrn(kLong, {.region = LrnRegion::within_channel});
  for (const Dims& shape : {Dims{0, 1, kLong, kLong}, Dims{2, 0, kLong, kLong}}) {
    const Tensor empty(nullptr, shape, {0, 0, 0, 0});
    EXPECT_LT(lrn.scratch_bytes(Pass::forward, empty, {}, empty), 1 << 20);
  }
}

TEST(LrnApi, RefusesBadOptions) {
  constexpr float kNotFinite = std::numeric_limits<float>::infinity();
  expect_error("lrn: the window is 0", [] { Lrn{0}; });
  expect_error("alpha is inf", [] { Lrn(3, {.alpha = kNotFinite}); });
  expect_error("beta is nan", [] { Lrn(3, {.beta = std::nanf("")}); });
  expect_error("k is -inf", [] { Lrn(3, {.k = -kNotFinite}); });
  expect_error("region is 2", [] { Lrn(3, {.region = LrnRegion{2}}); });
  expect_error("convention is 3", [] { Lrn(3, {.convention = LrnConvention{3}}); });
  tilefold_lrn* lrn = nullptr;
  EXPECT_EQ(tilefold_lrn_create(nullptr, &lrn), TILEFOLD_INVALID_ARGUMENT);
  EXPECT_EQ(lrn, nullptr);
}

TEST(LrnApi, RefusesBadCallsAndChangesNothing) {
  const Lrn lrn(3);
  Filled input({2, 6, 5});
  Filled result(input.shape);
  Filled other({2, 7, 5});
  const Tensor x = input.view();
  const Tensor y = result.view();
  std::array<std::byte, 8> scratch{};
  expect_error("gradient has shape (2, 7, 5), but it must have the input's shape (2, 6, 5)",
               [&] { lrn.backward(other.view(), x, y); });
  expect_error("the output has shape (2, 6, 5)", [&] { lrn(other.view(), y); });
  expect_error("must be (N, C)", [&] { lrn({nullptr, {0}}, {nullptr, {0}}); });
  expect_error("its data is NULL", [&] { lrn({nullptr, input.shape}, y); });
  expect_error("the output overlaps the input", [&] { lrn(y, y); });
  expect_error("overlaps the output's gradient", [&] { lrn.backward(y, x, y); });
  expect_error("elements must not overlap", [&] {
    lrn(x, {result.values.data(), input.shape, {0, 5, 1}});
  });
  expect_error("the input has type u8, but it must be f32, bf16 or f16", [&] {
    lrn({{input.values.data(), Type::u8}, input.shape}, y);
  });
  expect_error("the output has type s32", [&] {
    lrn(x, {{result.values.data(), Type::s32}, input.shape});
  });
  expect_error("scratch has 8 bytes", [&] { lrn(x, y, {.scratch = scratch}); });
  expect_error("only post-ops take any", [&] { lrn(x, y, {.operands = x}); });
  expect_error("takes none", [&] { lrn.prepare(Pass::forward, x, x, y); });
  expect_error("gradient is missing", [&] { lrn.prepare(Pass::backward_data, x, {}, y); });
  expect_error("has no weights", [&] { lrn.prepare(Pass::backward_weights, x, x, y); });
  EXPECT_EQ(result.values, input.values);
}

}  // namespace
}  // namespace tilefold

// Pooling through the public API.
#include <gtest/gtest.h>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

// The sizes are PyTorch's.
TEST(PoolApi, RoundsUpUnlessTheLastWindowWouldStartInThePadding) {
  const auto size = [](int64_t input, int64_t window, const PoolOptions& options) {
    return Pool(PoolKind::max, window, options).output_shape({1, 1, input})[2];
  };
  EXPECT_EQ(size(112, 3, {.stride = 2}), 55);
  EXPECT_EQ(size(112, 3, {.stride = 2, .ceil_mode = true}), 56);
  EXPECT_EQ(size(5, 2, {.padding = 1, .ceil_mode = true}), 3);
  EXPECT_EQ(size(2, 3, {.ceil_mode = true}), 1);
  EXPECT_EQ(size(9, 3, {.stride = 1, .dilation = 2}), 5);
  EXPECT_EQ(size(9, kWholeAxis, {}), 1);
}

TEST(PoolApi, CountsPaddingButNotWhatCeilModeAdds) {
  const std::array<float, 4> x{6, 12, 18, 24};
  const auto average = [&](PoolKind kind) {
    std::array<float, 3> y{};
    Pool(kind, 3, {.stride = 2, .padding = 1, .ceil_mode = true})({x.data(), {1, 1, 4}},
                                                                  {y.data(), {1, 1, 3}});
    return y;
  };
  EXPECT_EQ(average(PoolKind::average), (std::array<float, 3>{9, 18, 24}));
  EXPECT_EQ(average(PoolKind::average_with_padding), (std::array<float, 3>{6, 18, 12}));
}

TEST(PoolApi, NeedsNoInputForTheGradientOfAnAverage) {
  const float grad_y = 8;  // Broadcast to both channels.
  std::array<float, 8> grad_x{};
  const Dims shape{1, 2, 2, 2};
  Pool(PoolKind::average, kWholeAxis)
      .backward({&grad_y, {1, 2, 1, 1}, {0, 0, 0, 0}}, {nullptr, shape}, {grad_x.data(), shape});
  EXPECT_EQ(grad_x, (std::array<float, 8>{2, 2, 2, 2, 2, 2, 2, 2}));
}

TEST(PoolApi, TakesTheLargestOptions) {
  constexpr int64_t kMost = (int64_t{1} << 31) - 1;
  const std::array<float, 3> x{3, 5, 4};
  // Only the last tap of the first window, and the first tap of the second, are inside.
  const Pool pool(PoolKind::max, 2, {.stride = kMost, .padding = kMost, .dilation = kMost});
  std::array<float, 2> y{};
  pool({x.data(), {1, 1, 3}}, {y.data(), {1, 1, 2}});
  EXPECT_EQ(y, (std::array<float, 2>{3, 3}));
  std::array<float, 3> grad_x{};
  pool.backward({y.data(), {1, 1, 2}}, {x.data(), {1, 1, 3}}, {grad_x.data(), {1, 1, 3}});
  EXPECT_EQ(grad_x, (std::array<float, 3>{6, 0, 0}));

  float mean = 0;
  Pool(PoolKind::average, kMost, {.padding = kMost / 2})({x.data(), {1, 1, 3}}, {&mean, {1, 1, 1}});
  EXPECT_EQ(mean, 4);
}

TEST(PoolApi, TakesEmptyTensorsAndNeedsNoMoreScratchForALargeBatch) {
  const Pool pool(PoolKind::max, 2);
  const auto scratch = [&](int64_t batch, int64_t channels) {
    const Tensor x(nullptr, {batch, channels, 50, 50});
    const Tensor y(nullptr, {batch, channels, 25, 25});
    if (batch * channels == 0) pool(x, y);
    if (batch * channels == 0) pool.backward(y, x, x);
    return pool.scratch_bytes(Pass::backward_data, x, y, x);
  };
  EXPECT_EQ(scratch(0, 8), scratch(4096, 8));
  EXPECT_EQ(scratch(2, 0), 0);
}

TEST(PoolApi, RefusesBadOptions) {
  constexpr PoolKind kMax = PoolKind::max;
  expect_error("pool: window is 0 on spatial axis 0", [] { Pool(kMax, 0); });
  expect_error("stride is 0 on spatial axis 1", [] { Pool(kMax, 2, {.stride = PerAxis{1, 0}}); });
  expect_error("dilation is 0", [] { Pool(kMax, 2, {.dilation = 0}); });
  expect_error("padding is -1", [] { Pool(kMax, 2, {.padding = -1}); });
  expect_error("dilation 1 and no padding", [] { Pool(kMax, kWholeAxis, {.padding = 1}); });
  expect_error("kind is 3", [] { Pool(PoolKind{3}, 2); });
  expect_error("spatial_rank is 4", [] { Pool(kMax, {2, 2, 2, 2}); });
  tilefold_pool* pool = nullptr;
  tilefold_pool_options options = tilefold_pool_options_init(TILEFOLD_POOL_MAX, 2);
  options.ceil_mode = 2;
  EXPECT_EQ(tilefold_pool_create(&options, &pool), TILEFOLD_INVALID_ARGUMENT);
  EXPECT_EQ(tilefold_pool_create(nullptr, &pool), TILEFOLD_INVALID_ARGUMENT);
  EXPECT_EQ(pool, nullptr);
}

TEST(PoolApi, RefusesBadCallsAndChangesNothing) {
  const Pool pool(PoolKind::max, 2, {.stride = 1});
  Filled input({2, 6, 5});
  Filled output({2, 6, 4});
  Filled gradient(input.shape);
  const Tensor x = input.view();
  const Tensor y = output.view();
  const Tensor grad_x = gradient.view();
  std::array<std::byte, 8> scratch{};
  std::array<uint8_t, 60> bytes{};
  expect_error("has shape (2, 6, 5), but an input of shape (2, 6, 5) gives (2, 6, 4)",
               [&] { pool(x, grad_x); });
  expect_error("the output's gradient has shape (2, 6, 5)", [&] { pool.backward(x, x, grad_x); });
  expect_error("must have the input's shape", [&] { pool.backward(y, x, y); });
  expect_error("must be (N, C) and 1 to 3", [&] { pool.output_shape({2, 6}); });
  expect_error("the window spans 2", [&] { pool.output_shape({2, 6, 1}); });
  expect_error("only its batch and its channels", [&] { pool.output_shape({2, 6, 0}); });
  expect_error("the input needs 4 dimensions", [&] { Pool(PoolKind::max, {2, 2})(x, y); });
  expect_error("its data is NULL", [&] { pool.backward(y, {nullptr, input.shape}, grad_x); });
  expect_error("has type u8, but it must be f32, bf16 or f16", [&] {
    pool.backward(y, {bytes.data(), input.shape}, grad_x);
  });
  expect_error("the output overlaps the input", [&] {
    pool(x, {input.values.data(), output.shape});
  });
  expect_error("overlaps the output's gradient", [&] {
    pool.backward({gradient.values.data(), output.shape}, x, grad_x);
  });
  expect_error("elements must not overlap", [&] {
    pool(x, {output.values.data(), output.shape, {0, 4, 1}});
  });
  expect_error("scratch has 8 bytes", [&] { pool(x, y, {.scratch = scratch}); });
  expect_error("take 0 operands", [&] { pool(x, y, {.operands = y}); });
  expect_error("takes none", [&] { pool.prepare(Pass::forward, x, y, y); });
  expect_error("gradient is missing", [&] { pool.prepare(Pass::backward_data, x, {}, grad_x); });
  expect_error("has no weights", [&] { pool.prepare(Pass::backward_weights, x, y, grad_x); });
  expect_error("runs only forward", [&] {
    Pool(PoolKind::max, 2, {.stride = 1, .post_ops = {PostOp::relu()}}).backward(y, x, grad_x);
  });
  expect_error("at most 2^32 pixels", [&] {
    const Tensor vast(nullptr, {1, 1, 1 << 17, 1 << 16});
    pool.prepare(Pass::backward_data, vast, Tensor(nullptr, pool.output_shape(vast.shape())), vast);
  });
  EXPECT_EQ(output.values, Filled(output.shape).values);
  EXPECT_EQ(gradient.values, input.values);
}

}  // namespace
}  // namespace tilefold

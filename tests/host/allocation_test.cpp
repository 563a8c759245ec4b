// A prepared call allocates nothing.
#include <gtest/gtest.h>

#include "tests/api/fixture.hpp"
#include "tests/host/ledger.hpp"

namespace tilefold {
namespace {

int64_t allocations() { return ledger.objects.made + ledger.others.made; }

TEST(PreparedCall, AllocatesNothing) {
  set_num_threads(3);
  for (const Algorithm algorithm : {Algorithm::direct, Algorithm::winograd}) {
    for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
      Example example({.padding = 1, .algorithm = algorithm, .post_ops = {PostOp::add()}});
      example.input.values[7] = std::nanf("");  // Winograd's way back to direct is prepared too.
      Filled residual(example.output.shape);
      const std::array<ConstTensor, 1> operands{residual.view()};
      const Call call{.operands = operands};
      const ConstTensor x(example.input.values.data(), example.input.shape, layout);
      const Tensor y(example.output.values.data(), example.output.shape, layout);

      const int64_t at_first = allocations();
      example.conv.prepare(x, y, call);
      EXPECT_GT(allocations(), at_first);
      set_cache_limit(set_cache_limit(0));  // What is prepared stays.
      const int64_t before = allocations();
      example.conv(x, y, call);
      EXPECT_EQ(allocations(), before);
    }
  }
}

TEST(PreparedCall, InNarrowTypesAllocatesNothingWhateverTheScales) {
  set_num_threads(3);
  Example memory;
  std::fill(memory.weights.values.begin(), memory.weights.values.end(), 0);
  const std::vector<float> scales(40, 0.5F);
  const std::vector<int32_t> zero_points(24, 9);
  for (const Type type : {Type::s8, Type::bf16, Type::f16}) {
    for (const auto& [layout, algorithm] : {std::pair{Layout::channels_last, Algorithm::direct},
                                            {Layout::blocked16, Algorithm::direct},
                                            {Layout::channels_last, Algorithm::winograd}}) {
      const Conv conv({{memory.weights.values.data(), type}, memory.weights.shape},
                      {.padding = 1, .algorithm = algorithm});
      const ConstTensor x({memory.input.values.data(), type}, memory.input.shape, layout);
      const Tensor y({memory.output.values.data(), type}, memory.output.shape, layout);
      const Call common{.input = {1.F, 0}, .weights = {1.F}, .output = {1.F, 0}};
      const Call other{.input = {2.F, zero_points}, .weights = {scales}, .output = {scales, -3}};
      conv.prepare(x, y, type == Type::s8 ? common : Call{});
      const int64_t before = allocations();
      conv(x, y, type == Type::s8 ? other : Call{});
      EXPECT_EQ(allocations(), before);
    }
  }
}

TEST(PreparedCall, OfATrainingStepAllocatesNothing) {
  set_num_threads(3);
  for (const ConvOptions& options : {ConvOptions{.algorithm = Algorithm::winograd},
                                     ConvOptions{.stride = 2, .transposed = true}}) {
    Filled w({24, 24, 3, 3});
    Filled bias({24});
    Filled x({2, 24, 17, 19});
    const TrainingConv conv(w.shape, options);
    Filled y(conv.output_shape(x.shape));
    conv.prepare(Pass::forward, x.view(), w.view(), bias.view(), y.view());
    conv.prepare(Pass::backward_data, x.view(), w.view(), {}, y.view());
    conv.prepare(Pass::backward_weights, x.view(), w.view(), bias.view(), y.view());
    const int64_t before = allocations();
    conv.forward(x.view(), w.view(), bias.view(), y.view());
    conv.backward_data(y.view(), w.view(), x.view());
    conv.backward_weights(y.view(), x.view(), w.view(), bias.view());
    EXPECT_EQ(allocations(), before);
  }
}

TEST(PreparedCall, SurvivesNewWeights) {
  Example example({.padding = 1, .algorithm = Algorithm::winograd});
  example.conv.prepare(example.input.view(), example.output.view());
  example.conv.set_weights(example.weights.view());  // The first makes its kernels.
  const int64_t before = allocations();
  example.conv.set_weights(example.weights.view());
  example.conv(example.input.view(), example.output.view());
  EXPECT_EQ(allocations(), before);
}

TEST(PreparedCall, OfPoolingAllocatesNothing) {
  set_num_threads(3);
  Filled input({2, 40, 30, 30});
  Filled output({2, 40, 15, 15});
  Filled gradient(input.shape);
  for (const PoolKind kind : {PoolKind::max, PoolKind::average}) {
    for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
      const Pool pool(kind, 3, {.stride = 2, .padding = 1});
      const ConstTensor x(input.values.data(), input.shape, layout);
      const Tensor y(output.values.data(), output.shape, layout);
      const Tensor grad_x(gradient.values.data(), input.shape, layout);
      pool.prepare(Pass::forward, x, {}, y);
      pool.prepare(Pass::backward_data, x, y, grad_x);
      const int64_t before = allocations();
      pool(x, y);
      pool.backward(y, x, grad_x);
      EXPECT_EQ(allocations(), before);
    }
  }
}

TEST(RepeatedCall, OfSoftmaxAllocatesNothing) {
  set_num_threads(3);
  Filled input({2, 40, 30, 30});
  Filled output(input.shape);
  for (const int axis : {1, -1}) {
    softmax(input.view(), output.view(), axis);
    const int64_t before = allocations();
    softmax(input.view(), output.view(), axis);
    EXPECT_EQ(allocations(), before);
  }
}

TEST(PreparedCall, OfLrnAllocatesNothing) {
  set_num_threads(3);
  Filled input({2, 40, 30, 30});
  Filled result(input.shape);
  for (const int64_t window : {5, 15, 50}) {
    for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
      const Lrn lrn(window);
      const ConstTensor x(input.values.data(), input.shape, layout);
      const Tensor y(result.values.data(), result.shape, layout);
      lrn.prepare(Pass::forward, x, {}, y);
      lrn.prepare(Pass::backward_data, x, x, y);
      const int64_t before = allocations();
      lrn(x, y);
      lrn.backward(x, x, y);
      EXPECT_EQ(allocations(), before);
    }
  }
}

TEST(PreparedCall, OfANetworkAllocatesNothing) {
  set_num_threads(3);
  Filled weights({24, 24, 3, 3});
  Filled input({2, 24, 17, 19});
  Filled output({2, 48, 34, 38});
  input.values[7] = std::nanf("");
  Backwards executor;
  for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
    Network network;
    const auto conv = [&](Value x) { return network.conv(x, weights.view(), {}, {.padding = 1}); };
    const Value x = network.input(4);
    const Value y = conv(network.group_norm(conv(x), 4).apply(PostOp::swish())) + x;
    const Value scores = network.softmax(network.matmul(y, network.transpose(y, {0, 1, 3, 2})));
    const Value z = network.matmul(scores, y) * network.mean(y, {2, 3}, true);
    network.output(
        network.concat({conv(network.resize(z, {.scales = {2}})),
                        network.resize(y, {.scales = {2}, .mode = ResizeMode::linear})}));
    const ConstTensor from(input.values.data(), input.shape, layout);
    const Tensor to(output.values.data(), output.shape, layout);
    std::vector<std::byte> scratch(network.scratch_bytes(from, to, {.executor = &executor}));

    for (const Call& call : {Call{}, Call{.scratch = scratch, .executor = &executor}}) {
      network.prepare(from, to, call);
      set_cache_limit(set_cache_limit(0));
      const int64_t before = allocations();
      network(from, to, call);
      EXPECT_EQ(allocations(), before);
    }
  }
  EXPECT_GT(executor.jobs, 0);
}

TEST(PreparedCall, OfAPipelineAllocatesNothing) {
  Filled widening({64, 2, 1, 1});
  Filled depthwise({64, 1, 3, 3});
  Filled input({1, 2, 640, 640});
  Filled output({1, 64, 160, 160});
  Network network;
  network.output(network.conv(network.conv(network.input(4), widening.view()), depthwise.view(), {},
                              {.stride = 4, .groups = 64}));
  const ConstTensor from(input.values.data(), input.shape);
  const Tensor to(output.values.data(), output.shape);
  set_num_threads(3);
  ASSERT_TRUE(network.steps(from, to).at(0).plan.starts_with("depth first"));
  network.prepare(from, to);
  const int64_t before = allocations();
  network(from, to);
  EXPECT_EQ(allocations(), before);
}

}  // namespace
}  // namespace tilefold

// Bad input gets an error that names the node and the rule, and leaves the network usable.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), TILEFOLD_INVALID_ARGUMENT) << error.what();
    return error.what();
  }
  return "no error";
}

// A network of two nodes, relu(x). After each test it must still take a node, and run.
class BadNetwork : public testing::Test {
 protected:
  void TearDown() override {
    if (!has_output) network.output(y);
    network(input, output);
    EXPECT_EQ(results, (std::vector<float>{0, 2, 0, 4}));
  }

  // Each must be refused as node 2, since a refusal takes no number.
  void expect_refused(const std::string& cause, const std::function<void()>& add) {
    network.label("block.7");
    EXPECT_THAT(refusal(add), AllOf(HasSubstr("node 2"), HasSubstr("block.7"), HasSubstr(cause)));
  }

  Value forged(int64_t offset) const {
    return {const_cast<tilefold_network*>(network.c_network()), y.c_value() + offset};
  }

  void mark_output() {
    network.output(y);
    has_output = true;
  }

  std::vector<float> values{-1, 2, -3, 4};
  std::vector<float> results{7, 7, 7, 7};
  Tensor input{values.data(), {1, 2, 2}};
  Tensor output{results.data(), {1, 2, 2}};
  Network network;
  Value x = network.input(3);
  Value y = x.apply(PostOp::relu());
  bool has_output = false;
};

// A node can only close a cycle by naming itself or a later one.
TEST_F(BadNetwork, HasNoCycle) {
  const int64_t next = y.c_value() - x.c_value();
  for (const int64_t ahead : {next, 2 * next, 1000 * next}) {
    expect_refused("cycle", [&] { y + forged(ahead); });
    expect_refused("cycle", [&] { network.concat({y, forged(ahead)}); });
    EXPECT_NE(refusal([&] { network.output(forged(ahead)); }), "no error");
  }
}

TEST_F(BadNetwork, TakesNoValueOfAnother) {
  Network other;
  const Value foreign = other.input(3);
  const Size extent = foreign.extent(1);
  expect_refused("another network", [&] { y + foreign; });
  expect_refused("another network", [&] { network.softmax(foreign); });
  expect_refused("another network", [&] { network.slice(y, 1, 0, extent); });
  EXPECT_THAT(refusal([&] { network.output(foreign); }), HasSubstr("another network"));

  const Value stale = Network().input(3);
  expect_refused("another network", [&] { network.softmax(stale); });
}

TEST_F(BadNetwork, TakesNoNumberAsAValue) {
  for (const int64_t number : {int64_t{0}, int64_t{1}, int64_t{-1}, INT64_MIN, INT64_MAX}) {
    expect_refused("value", [&] { network.softmax({nullptr, number}); });
  }
}

TEST_F(BadNetwork, KeepsSizesAndTensorsApart) {
  const Size extent = y.extent(0);
  EXPECT_THAT(refusal([&] { network.softmax({nullptr, extent.c_size()}); }), HasSubstr("size"));
  EXPECT_THAT(refusal([&] { network.slice(y, 0, y.c_value()); }), HasSubstr("size"));
  EXPECT_THAT(refusal([&] { network.output({nullptr, extent.c_size()}); }), HasSubstr("size"));
}

TEST_F(BadNetwork, RefusesANodeWhoseArgumentsBreakARule) {
  const ConstTensor weights(values.data(), {2, 2, 1});
  expect_refused("rank", [&] { network.input(6); });
  expect_refused("rank", [&] { network.conv(y, {values.data(), {2, 2, 1, 1}}); });
  expect_refused("stride", [&] { network.conv(y, weights, {}, {.stride = 0}); });
  expect_refused("sum", [&] { network.conv(y, weights, {}, {.post_ops = {PostOp::sum()}}); });
  expect_refused("operand", [&] { network.conv(y, weights, {}, {.post_ops = {PostOp::add()}}); });
  expect_refused("sum", [&] { y.apply(PostOp::sum()); });
  expect_refused("operand", [&] { y.apply(PostOp::add()); });
  expect_refused("operand", [&] { y.apply(PostOp::relu(), x); });
  expect_refused("axis", [&] { network.softmax(y, 3); });
  expect_refused("axis", [&] { network.concat({x, y}, -4); });
  expect_refused("concat", [&] { network.concat({}); });
  expect_refused("ax", [&] { network.sum(y, {1, 1}); });
  expect_refused("ax", [&] { network.transpose(y, {0, 1, 1}); });
  expect_refused("ax", [&] { network.transpose(y, {1, 0}); });
  expect_refused("ax", [&] { network.layer_norm(y, {}, 2, 2); });
  expect_refused("groups", [&] { network.group_norm(y, 0); });
  expect_refused("epsilon", [&] { network.instance_norm(y, {.epsilon = -1}); });
  expect_refused("epsilon", [&] { network.instance_norm(y, {.epsilon = NAN}); });
  expect_refused("step", [&] { network.slice(y, 1, 0, 1, 0); });
  expect_refused("-1", [&] { network.reshape(y, {-1, -1}); });
  expect_refused("factor", [&] { network.pixel_shuffle(y, 0); });
  expect_refused("4096", [&] { network.pixel_shuffle(y, 4097); });
  expect_refused("mode", [&] { network.pad(y, {1}, {1}, PadMode{3}); });
  expect_refused("scale", [&] { network.resize(y, {.scales = {-1}}); });
  expect_refused("scale", [&] { network.resize(y, {.scales = {NAN}}); });
  expect_refused("coordinates",
                 [&] { network.resize(y, {.scales = {2}, .mode = ResizeMode::nearest_ceil}); });
}

TEST_F(BadNetwork, RefusesTypesThatAnOperationLacks) {
  const Value bytes = network.convert(y, Type::u8);
  const auto names_it = AllOf(HasSubstr("node 3"), HasSubstr("u8"));
  EXPECT_THAT(refusal([&] { network.instance_norm(bytes); }), names_it);
  EXPECT_THAT(refusal([&] { y + bytes; }), names_it);
  EXPECT_THAT(refusal([&] { network.concat({y, bytes}); }), names_it);
  EXPECT_THAT(refusal([&] { network.conv(bytes, {values.data(), {2, 2, 1}}); }), names_it);
}

TEST_F(BadNetwork, RefusesACallWhoseTensorsDoNotFitAndWritesNothing) {
  mark_output();
  const auto call = [&](const std::vector<ConstTensor>& inputs,
                        const std::vector<Tensor>& outputs) {
    return refusal([&] { network(inputs, outputs); });
  };
  EXPECT_THAT(call({}, {output}), HasSubstr("input"));
  EXPECT_THAT(call({input, input}, {output}), HasSubstr("input"));
  EXPECT_THAT(call({input}, {}), HasSubstr("output"));
  EXPECT_THAT(call({{values.data(), {2, 2}}}, {output}), HasSubstr("input 0"));
  EXPECT_THAT(call({{{values.data(), Type::f16}, {1, 2, 2}}}, {output}), HasSubstr("f16"));
  EXPECT_THAT(call({{nullptr, {1, 2, 2}}}, {output}), HasSubstr("input 0"));
  EXPECT_THAT(call({input}, {{results.data(), {1, 4, 1}}}), HasSubstr("output 0"));
  EXPECT_THAT(call({input}, {{{results.data(), Type::bf16}, {1, 2, 2}}}), HasSubstr("bf16"));
  EXPECT_THAT(call({input}, {input}), HasSubstr("overlap"));
  EXPECT_THAT(refusal([&] { network(input, output, {.operands = input}); }), HasSubstr("operands"));
  EXPECT_EQ(results, std::vector<float>(4, 7));
}

TEST_F(BadNetwork, TakesNoNodeOnceItHasRun) {
  mark_output();
  network.output_shapes(input);
  y.apply(PostOp::tanh());
  network(input, output);
  EXPECT_THAT(refusal([&] { y.apply(PostOp::tanh()); }), HasSubstr("no longer change"));
  EXPECT_THAT(refusal([&] { network.output(x); }), HasSubstr("no longer change"));
}

TEST(NetworkLimits, AreOnInputsAndOutputsToo) {
  Network network;
  for (int i = 0; i < TILEFOLD_MAX_INPUTS; ++i) network.output(network.input(1) + float(i));
  EXPECT_THAT(refusal([&] { network.input(1); }), HasSubstr("256"));
  const float one = 1;
  EXPECT_THAT(refusal([&] { network.output(network.constant({&one, {1}})); }), HasSubstr("256"));

  std::vector<float> results(TILEFOLD_MAX_OUTPUTS);
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (float& result : results) outputs.push_back({&result, {1}});
  network(std::vector(TILEFOLD_MAX_INPUTS, ConstTensor(&one, {1})), outputs);
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i], i + 1);
}

TEST(NetworkScratch, IsRefusedIfTooSmall) {
  Network network;
  const Value x = network.input(2);
  network.output(network.matmul(network.softmax(x), x));
  std::vector<float> values(16, 1);
  std::vector<float> results(16, 7);
  const Tensor input(values.data(), {4, 4});
  const Tensor output(results.data(), {4, 4});
  std::vector<std::byte> scratch(8);
  EXPECT_THAT(refusal([&] { network(input, output, {.scratch = scratch}); }), HasSubstr("scratch"));
  EXPECT_EQ(results[0], 7);
  scratch.resize(network.scratch_bytes(input, output));
  network(input, output, {.scratch = scratch});
  EXPECT_EQ(results, values);
}

// The node takes an input of shape (1, 4, 6), but not one of `bad`. Its error has those words.
void expect_misfit(const Dims& bad, const std::vector<std::string>& words,
                   const std::function<Value(Network&, Value)>& add) {
  Network network;
  const Value x = network.input(3).apply(PostOp::abs());
  network.label("decoder.3");
  const Value y = add(network, x);
  network.label("");
  network.output(y.apply(PostOp::relu()));

  const std::vector<float> values(1000, 1);
  const ConstTensor good(values.data(), {1, 4, 6});
  const Dims shape = network.output_shapes(good)[0];
  std::vector<float> results(shape.product(), -1);
  const Tensor output(results.data(), shape);
  const ConstTensor input(values.data(), bad, {0, 0, 0});
  const std::string error = refusal([&] { network(input, output); });
  EXPECT_THAT(error, AllOf(HasSubstr("node "), HasSubstr("decoder.3")));
  for (const std::string& word : words) EXPECT_THAT(error, HasSubstr(word));
  EXPECT_EQ(refusal([&] { network.output_shapes(input); }), error);
  EXPECT_EQ(results[0], -1);
  network(good, output);
  EXPECT_GE(results[0], 0) << error;
}

TEST(NetworkShapes, ThatDoNotFitNameTheNodeAndTheRule) {
  const std::vector<float> ones(100, 1);
  const auto held = [&](const Dims& shape) { return ConstTensor(ones.data(), shape); };
  expect_misfit({1, 5, 6}, {"conv", "4", "5", "channels"}, [&](Network& n, Value x) {
    return n.conv(x, held({2, 4, 3}));
  });
  expect_misfit({1, 4, 2}, {"conv", "3", "2"}, [&](Network& n, Value x) {
    return n.conv(x, held({2, 4, 3}));
  });
  expect_misfit({1, 4, 7}, {"linear", "6", "7"}, [&](Network& n, Value x) {
    return n.linear(x, held({2, 6}));
  });
  expect_misfit({1, 4, 7}, {"matmul", "6", "7"}, [&](Network& n, Value x) {
    return n.matmul(x, n.constant(held({6, 2})));
  });
  expect_misfit({1, 4, 2}, {"pool"},
                [&](Network& n, Value x) { return n.pool(x, PoolKind::max, 5); });
  expect_misfit({1, 4, 7}, {"add", "broadcast"},
                [&](Network& n, Value x) { return x + n.constant(held({6})); });
  expect_misfit({1, 5, 6}, {"mul"},
                [&](Network&, Value x) { return x.apply(PostOp::mul(held({4}))); });
  expect_misfit({1, 5, 6}, {"norm", "groups", "5"},
                [&](Network& n, Value x) { return n.group_norm(x, 2); });
  expect_misfit({1, 5, 6}, {"norm", "4", "5"},
                [&](Network& n, Value x) { return n.batch_norm(x, held({4}), held({4})); });
  expect_misfit({1, 4, 7}, {"norm", "6", "7"},
                [&](Network& n, Value x) { return n.layer_norm(x, {.scale = held({6})}); });
  expect_misfit({1, 4, 7}, {"concat", "6", "7"}, [&](Network& n, Value x) {
    return n.concat({x, n.constant(held({1, 2, 6}))});
  });
  expect_misfit({1, 4, 3}, {"pad", "3"},
                [&](Network& n, Value x) { return n.pad(x, {3}, {0}, PadMode::reflect); });
  expect_misfit({1, 4, 3}, {"pad"}, [&](Network& n, Value x) { return n.pad(x, {-2}, {-2}); });
  expect_misfit({1, 4, 0}, {"pad"},
                [&](Network& n, Value x) { return n.pad(x, {1}, {1}, PadMode::replicate); });
  expect_misfit({1, 5, 6}, {"shuffle", "5"},
                [&](Network& n, Value x) { return n.pixel_shuffle(x, 2); });
  expect_misfit({1, 5, 5}, {"reshape"}, [&](Network& n, Value x) { return n.reshape(x, {-1, 8}); });
  expect_misfit({1, 4, 0}, {"resize"},
                [&](Network& n, Value x) { return n.resize(x, {.sizes = {3}}); });
  expect_misfit({1, 4, 4}, {"by 0"},
                [&](Network& n, Value x) { return n.slice(x, 1, 0, Size(8) / (x.extent(2) - 4)); });
  expect_misfit({1, 4, 1 << 20}, {"2^50"}, [&](Network& n, Value x) {
    const Size square = x.extent(2) * x.extent(2);
    return n.slice(x, 1, 0, square * square);
  });
}

}  // namespace
}  // namespace tilefold

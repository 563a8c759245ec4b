// A network's 1x1 layers leave out the inputs that are 0, and still give the dense layer's bits.
#include <cmath>
#include <random>

#include "ops/conv/layer.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

using SkippingZeros = BackendTest;
ON_ALL_BACKENDS(SkippingZeros);

std::vector<float> sparse_values(int64_t count, double share) {
  std::mt19937 engine(static_cast<uint32_t>(draw(0, 1 << 30)));
  std::vector<float> values(count);
  for (float& value : values) {
    value = std::normal_distribution<float>()(engine);
    if (!std::bernoulli_distribution(share)(engine)) value *= 0;  // Half of them are -0.
  }
  return values;
}

TEST_P(SkippingZeros, KeepsTheBitsOfTheDenseLayer) {
  int skipped = 0;
  const int cases = is_native() ? 40 : 6;
  check_property(cases, [&]() -> std::string {
    const int64_t lanes = GetParam().lanes;
    const Shape filter{3, {lanes * 4 * draw(4, 7), draw(64, 200), 1}};
    const Shape from{3, {1, filter[1], draw(24, is_native() ? 400 : 40)}};
    const Shape to{3, {1, filter[0], from[2]}};
    std::vector w = sparse_values(filter.elements(), 1);
    std::vector bias = sparse_values(filter[0], 1);
    std::vector x = sparse_values(from.elements(), double(draw(0, 4)) / 10);
    std::vector residual = sparse_values(to.elements(), 1);
    for (int64_t pixel = 0; pixel < from[2]; ++pixel) x[pixel * from[1]] = 0;
    x.back() = one_in(3) ? std::nanf("") : 1;

    const Cpu cpu{GetParam()};
    const conv::Settings settings{.post_ops = {{PostOpKind::add}, {PostOpKind::relu, 0.5F}}};
    const Tensor weights = Tensor::dense(w.data(), filter);
    const Tensor its_bias = Tensor::dense(bias.data(), {1, {filter[0]}});
    const auto shared = conv::share_weights(weights, settings, cpu);
    const Tensor operand = Tensor::dense(residual.data(), to, 1);
    const auto run = [&](const conv::Layer& layer) {
      std::vector<float> y(to.elements());
      layer.run({.input = Tensor::dense(x.data(), from, 1),
                 .output = Tensor::dense(y.data(), to, 1),
                 .operands = {&operand, 1}});
      return std::vector<double>(y.begin(), y.end());
    };
    const conv::Layer sparse(shared, its_bias, settings);
    const std::vector dense = run(conv::Layer(weights, its_bias, settings, cpu));
    if (!same_values(run(sparse), dense)) return concat("other bits for ", from, " and ", filter);

    // Only a block that leaves input 0 out can get past a NaN among that input's packed weights.
    *const_cast<Word*>(shared->packed().floats()) = std::bit_cast<Word>(std::nanf(""));
    skipped += int{run(sparse)[0] == dense[0]};
    return "";
  });
  EXPECT_GT(skipped, 0);
}

}  // namespace
}  // namespace tilefold::impl

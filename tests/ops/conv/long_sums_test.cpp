// Long sums are made in parts, on every kernel. Equal terms are the worst case for rounding.
#include <cmath>

#include "ops/conv/direct/sum_cut.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

using LongSums = BackendTest;

// A few outputs, each of 5,000 to 20,000 steps of its kernel.
CaseSpec draw_long_case(const Target& target) {
  CaseSpec spec = one_in(3) ? draw_real_case(false) : draw_case(false);
  std::erase_if(spec.post_ops, [](const CasePostOp& op) { return takes_operand(op.kind); });
  const auto axis = [](int64_t kernel) {
    const int64_t padding = draw(0, std::min<int64_t>(kernel - 1, 1));
    const int64_t output = draw(1 + padding, 3);
    return reference::ConvAxis{.input = output + kernel - 1 - 2 * padding,
                               .output = output,
                               .kernel = kernel,
                               .padding = padding};
  };
  const int64_t steps = draw(5000, 20000);
  const int64_t taps = draw_from({1, 3, 3, 40});
  const int64_t outputs = draw(5, 20);
  switch (draw(0, 3)) {
    case 0: spec.shape = {draw(1, 2), 1, steps / taps, outputs, {axis(taps)}}; break;
    case 1: spec.shape = {1, 1, steps / taps / 9 + 1, outputs, {axis(9), axis(taps)}}; break;
    case 2: spec.shape = {1, outputs, outputs, outputs, {axis(steps / taps), axis(taps)}}; break;
    default: spec.shape = {1, 1, steps / 2 * target.lanes / taps + 4096, draw(1, 3), {axis(taps)}};
  }
  if (target.has_matrices && spec.types.weights == Type::bf16 && spec.shape.groups == 1) {
    spec.types.input = Type::bf16;
    spec.shape = {1, 1, 16 * steps / taps + 65536, 5, {axis(std::min<int64_t>(taps, 3))}};
  }
  return spec;
}

TEST_P(LongSums, AreExactOnIntegersAndHaveTheSameBitsUnderEveryPlan) {
  check_property(is_native() ? 24 : 2, [] {
    const Case data(draw_long_case(GetParam()));
    const Cpu cpu = draw_small_cpu(GetParam());
    std::string fault = data.fault_of_plans(cpu, false, 2);
    if (!fault.empty()) return fault;
    reference::for_each_index(data.input().shape, [&](const reference::Index& i) {
      data.input()[i] = std::ldexp(data.input()[i], int(i[1] + i[2]) % 13 - 12);
    });
    std::vector<double> first;
    const auto has_first_bits = [&](const std::vector<double>& outputs, const conv::Scheme&) {
      if (first.empty()) first = outputs;
      return same_values(outputs, first) ? "" : "other bits";
    };
    return data.for_each_plan(cpu, false, has_first_bits, 4);
  });
}

ON_ALL_REAL_BACKENDS(LongSums);

void expect_accurate(const reference::ConvShape& shape, Pass pass) {
  const TrainingCase data({shape, pass == Pass::backward_weights}, pass, host_cpu(),
                          conv::Algorithm::direct);
  for (const reference::View& factor : data.factors()) {
    reference::for_each_index(factor.shape, [&](const reference::Index& i) { factor[i] = 0.1F; });
  }
  const std::vector<double> exact = data.exact_results();
  const std::vector<double> results = data.run(2);
  for (size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(results[i], exact[i], 1e-5 * exact[i]);
}

TEST(LongSum, OfEqualTermsIsAccurateOnEveryKernel) {
  constexpr int64_t kPrime = 100'003;
  const auto window = [](int64_t taps) {
    return reference::ConvAxis{.input = taps, .output = 1, .kernel = taps};
  };
  expect_accurate({1, 1, kPrime, 5, {window(1)}}, Pass::forward);
  expect_accurate({1, 1, 5, kPrime, {window(1)}}, Pass::backward_data);
  expect_accurate({1, 1, 8 * kPrime, 1, {window(1)}}, Pass::forward);
  expect_accurate({1, 1, 3, 5, {window(201), window(201)}}, Pass::forward);
  expect_accurate({1, 2, 2, 2, {window(kPrime)}}, Pass::forward);
}

}  // namespace
}  // namespace tilefold::impl

// Tests the generated maths functions against their definitions in float64.
#include "kernels/common/math.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/float_mode.hpp"
#include "jit/kernel.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

class Math : public BackendTest {
 protected:
  // `growth` allows for the rounding of an exponent that is about growth * x^2.
  static void expect_close(math::Vec (*function)(math::Vec), double (*reference)(double),
                           double growth = 0) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    std::vector<float> inputs{0,     kInfinity, -kInfinity, std::nanf(""), 88.7F,
                              88.8F, -87.3F,    3e38F,      -3e38F,        1};
    const int steps = static_cast<int>(4000 * test_effort());
    for (int i = -steps; i < steps; ++i) {
      inputs.push_back(12.F * float(i) / float(steps));
      inputs.push_back(std::exp(85.F * float(i) / float(steps)) * (i % 2 == 0 ? 1.F : -1.F));
    }
    inputs.resize((inputs.size() + 15) / 16 * 16);
    std::vector<float> outputs = inputs;

    jit::Builder k(GetParam());
    const jit::Int values = k.argument(0);
    k.repeat(std::ssize(inputs) / k.lanes(), [&] {
      k.store(values + 0, function(k.load(values + 0)));
      k.advance(values, k.vector_bytes());
    });
    {
      const KernelFloatMode mode;
      const jit::Kernel<float*> kernel(k);
      kernel(outputs.data());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double x = inputs[i];
      const double wanted = reference(x);
      if (std::isnan(wanted)) {
        ASSERT_TRUE(std::isnan(outputs[i])) << "at " << x;
      } else if (std::abs(wanted) > std::numeric_limits<float>::max()) {
        ASSERT_EQ(outputs[i], std::copysign(kInfinity, wanted)) << "at " << x;
      } else {
        const double relative = 6e-7 + (x < 0 ? 2.4e-7 * growth * std::min(x * x, 200.0) : 0);
        ASSERT_NEAR(outputs[i], wanted, relative * std::abs(wanted) + 2e-36) << "at " << x;
      }
    }
  }
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

TEST_P(Math, Exp) {
  expect_close(math::exp, [](double x) { return std::exp(x); });
}
TEST_P(Math, Log) {
  expect_close(math::log, [](double x) { return std::log(x); });
}
TEST_P(Math, Pow) {
  // Unlike std::pow, it takes minus infinity to a fractional power as it does any negative number.
  expect_close([](math::Vec x) { return math::pow(x, -0.6F); },
               [](double x) { return x < 0 ? std::nan("") : std::pow(x, double{-0.6F}); });
  expect_close([](math::Vec x) { return math::pow(x, 3); }, [](double x) { return x * x * x; });
}
TEST_P(Math, Tanh) {
  expect_close(math::tanh, [](double x) { return std::tanh(x); });
}
TEST_P(Math, Logistic) { expect_close(math::logistic, logistic); }

TEST_P(Math, Elu) {
  expect_close([](math::Vec x) { return math::elu(x, 2); },
               [](double x) { return x > 0 ? x : 2 * std::expm1(x); });
}

TEST_P(Math, Mish) {
  expect_close(math::mish, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); });
}

TEST_P(Math, Softplus) {
  expect_close(math::softplus, [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); });
}

TEST_P(Math, Round) {
  expect_close(math::round, [](double x) { return std::nearbyint(x); });
}

TEST_P(Math, GeluErf) {
  expect_close(
      math::gelu_erf, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, 0.5);
}

TEST_P(Math, GeluTanh) {
  const auto reference = [](double x) {
    return x * logistic(std::sqrt(8 / std::numbers::pi) * x * (1 + 0.044715 * x * x));
  };
  expect_close(math::gelu_tanh, reference, 1);
}

ON_ALL_BACKENDS(Math);

}  // namespace
}  // namespace tilefold::impl

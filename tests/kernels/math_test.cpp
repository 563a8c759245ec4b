// Tests the generated maths functions against their definitions in float64.
#include "kernels/common/math.hpp"

#include <algorithm>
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
  static std::vector<float> results_of(const std::function<math::Vec(math::Vec)>& function,
                                       std::vector<float> numbers) {
    jit::Builder k(GetParam());
    const jit::Int values = k.argument(0);
    k.for_each_vector(std::ssize(numbers), [&](int lanes) {
      k.store(values + 0, function(k.load(values + 0, lanes)), lanes);
      k.advance(values, k.vector_bytes());
    });
    const KernelFloatMode mode;
    const jit::Kernel<float*> kernel(k);
    kernel(numbers.data());
    return numbers;
  }

  static bool is_same(float a, float b) { return a == b && std::signbit(a) == std::signbit(b); }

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
    const std::vector<float> outputs = results_of(function, inputs);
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
  expect_close([](math::Vec x) { return math::pow(x, -0.6F); },
               [](double x) { return std::pow(x, double{-0.6F}); });
  expect_close([](math::Vec x) { return math::pow(x, 5); },
               [](double x) { return std::pow(x, 5); });
}

TEST_P(Math, CommonPowersAreExactAndFollowC) {
  const std::vector<float> bases{0,     -0.F, INFINITY, -INFINITY, NAN, 1,      -1,
                                 0.25F, -4,   16,       -0.5F,     64,  0x1p40F};
  for (const float exponent : {1.F, 2.F, 3.F, -1.F, 0.5F, -0.5F}) {
    EXPECT_TRUE(math::is_quick_power(exponent));
    const auto power = [=](math::Vec x) { return math::pow(x, exponent); };
    const std::vector<float> powers = results_of(power, bases);
    for (size_t i = 0; i < bases.size(); ++i) {
      const float wanted = std::pow(bases[i], exponent);
      EXPECT_TRUE(std::isnan(wanted) ? std::isnan(powers[i]) : is_same(powers[i], wanted))
          << bases[i] << " to the " << exponent << " is " << powers[i];
    }
    EXPECT_EQ(results_of(power, {2401})[0], float(std::pow(2401., exponent)));
  }
}

TEST_P(Math, Erf) {
  expect_close(math::erf, [](double x) { return std::erf(x); });
  EXPECT_EQ(results_of(math::erf, {4, -1e30F}), (std::vector<float>{1, -1}));
}

TEST_P(Math, SinAndCos) {
  expect_close(math::sin, [](double x) { return std::sin(x); });
  expect_close(math::cos, [](double x) { return std::cos(x); });
  EXPECT_TRUE(is_same(results_of(math::sin, {-0.F})[0], -0.F));
  EXPECT_EQ(results_of(math::cos, {0})[0], 1);
}

TEST_P(Math, SinAndCosKeepTheirDigitsNearTheirZeros) {
  // These floats are unusually near to multiples of a quarter turn.
  for (const float near : {0x1.921fb6p0F, 0x1.f9cbe2p7F, 0x1.47d0fep34F, 0x1.f37c8ap95F}) {
    const double cosine = std::cos(double{near});
    const double sine = std::sin(2. * near);
    EXPECT_LT(std::abs(cosine), 1e-7);
    EXPECT_NEAR(results_of(math::cos, {near})[0], cosine, 6e-7 * std::abs(cosine));
    EXPECT_NEAR(results_of(math::sin, {2 * near})[0], sine, 6e-7 * std::abs(sine));
  }
}

TEST_P(Math, SinAndCosStayWithinOne) {
  std::vector<float> angles;
  for (int i = -4000; i < 4000; ++i) angles.push_back(1.5707964F + float(i) * 0x1p-23F);
  EXPECT_EQ(std::ranges::max(results_of(math::sin, angles)), 1);
}

TEST_P(Math, AHugeAngleLeavesItsNeighboursBitsAlone) {
  for (int i = 1; i < 20; ++i) {
    const float angle = 1234.567F * float(i);
    EXPECT_EQ(results_of(math::sin, {angle, 1e30F})[0], results_of(math::sin, {angle})[0]);
  }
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

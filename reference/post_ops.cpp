#include "reference/post_ops.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>
#include <string>

#include "reference/number_type.hpp"

namespace tilefold::reference {
namespace {

// The accuracy of an approximated function is 8 units in the last place, and it may underflow
// early. Where its definition adds it to 1 or takes 1 from it, those are units in the last place of
// 1.
constexpr double kApproximation = 8.0 * std::numeric_limits<float>::epsilon();
constexpr Accuracy kRelative{.relative = kApproximation,
                             .absolute = std::numeric_limits<float>::min()};
constexpr Accuracy kBesideOne{.absolute = kApproximation};

// Unlike std::min and std::max, these propagate NaN from either side.
double minimum(double x, double y) { return std::isnan(y) ? y : std::min(x, y); }
double maximum(double x, double y) { return std::isnan(y) ? y : std::max(x, y); }

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double gelu_erf_gate(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double gelu_tanh_gate(double x) {
  return logistic(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}
double softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double mish_gate(double x) { return std::tanh(softplus(x)); }

Expected operator+(const Expected& x, const Expected& y) { return evaluate(std::plus<>(), x, y); }
Expected operator*(const Expected& x, const Expected& y) {
  return evaluate(std::multiplies<>(), x, y);
}

// These two skip a step that would change nothing.
Expected plus(const Expected& x, double y) { return y == 0 ? x : x + Expected::around(y); }
Expected times(const Expected& x, double y) { return y == 1 ? x : x * Expected::around(y); }

Expected clip(const Expected& x, double low, double high) {
  return evaluate([=](double v) { return minimum(maximum(v, low), high); }, x);
}

Expected leaky(const Expected& x, const Expected& slope) {
  return evaluate([](double v, double s) { return v > 0 ? v : s * v; }, x, slope);
}

Expected elu(const Expected& x, const Expected& alpha) {
  if (x.low > 0) return x;
  const Expected below =
      evaluate([](double v) { return std::expm1(v); }, clip(x, -INFINITY, 0), kBesideOne);
  return clip(x, 0, INFINITY) + alpha * below;
}

Expected power(const Expected& x, double exponent) {
  const auto raise = [=](double v) { return std::isnan(v) ? v : std::pow(v, exponent); };
  // The exponent multiplies the error of a logarithm.
  Expected result = evaluate(
      raise, x, {kRelative.relative * std::max(std::abs(exponent), 1.0), kRelative.absolute});
  // Minus infinity has fractional powers, though the numbers just above it have none.
  if (x.low < 0 && x.low < x.high && exponent != std::trunc(exponent)) result.may_be_nan = true;
  return result;
}

// A sine or a cosine, which is monotonic between the places where its slope changes sign.
Expected wave(const Expected& x, double (*f)(double), double (*slope)(double)) {
  Expected result = evaluate(f, x, kRelative);
  if (x.low >= x.high) return result;
  const bool is_wide = x.high - x.low >= std::numbers::pi;
  if (is_wide || (slope(x.low) >= 0 && slope(x.high) <= 0)) result.high = 1;
  if (is_wide || (slope(x.low) <= 0 && slope(x.high) >= 0)) result.low = -1;
  return result;
}

double sine(double x) { return std::sin(x); }
double cosine(double x) { return std::cos(x); }

Expected post_op(const ReferencePostOp& op, const Expected& x, const Expected& y) {
  const Expected alpha = Expected::around(op.alpha);
  const Expected beta = Expected::around(op.beta);
  switch (op.kind) {
    case TILEFOLD_POST_RELU:  // Plain relu takes minus infinity to 0, not to 0 times it.
      return op.alpha == 0 ? clip(x, 0, INFINITY) : leaky(x, alpha);
    case TILEFOLD_POST_CLIP: return clip(x, op.alpha, op.beta);
    case TILEFOLD_POST_ELU: return elu(x, alpha);
    case TILEFOLD_POST_GELU_ERF: return x * evaluate(gelu_erf_gate, x, kBesideOne);
    case TILEFOLD_POST_GELU_TANH: return x * evaluate(gelu_tanh_gate, x, kBesideOne);
    case TILEFOLD_POST_SWISH: return x * evaluate(logistic, alpha * x, kRelative);
    case TILEFOLD_POST_HARDSWISH: return x * clip(alpha * x + beta, 0, 1);
    case TILEFOLD_POST_HARDSIGMOID: return clip(alpha * x + beta, 0, 1);
    case TILEFOLD_POST_LOGISTIC: return evaluate(logistic, x, kRelative);
    case TILEFOLD_POST_TANH: return evaluate([](double v) { return std::tanh(v); }, x, kRelative);
    case TILEFOLD_POST_MISH: return x * evaluate(mish_gate, x, kBesideOne);
    case TILEFOLD_POST_LINEAR: return alpha * x + beta;
    case TILEFOLD_POST_ABS: return evaluate([](double v) { return std::abs(v); }, x);
    case TILEFOLD_POST_SQUARE: return evaluate([](double v) { return v * v; }, x);
    case TILEFOLD_POST_SQRT: return evaluate([](double v) { return std::sqrt(v); }, x);
    case TILEFOLD_POST_EXP: return evaluate([](double v) { return std::exp(v); }, x, kRelative);
    case TILEFOLD_POST_LOG: return evaluate([](double v) { return std::log(v); }, x, kRelative);
    case TILEFOLD_POST_SOFT_RELU:
      return evaluate(std::divides<>(), evaluate(softplus, alpha * x, kRelative), alpha);
    case TILEFOLD_POST_POW: return alpha * power(x, op.beta);
    case TILEFOLD_POST_ROUND: return evaluate([](double v) { return std::nearbyint(v); }, x);
    case TILEFOLD_POST_ERF: return evaluate([](double v) { return std::erf(v); }, x, kRelative);
    case TILEFOLD_POST_SIN: return wave(x, sine, cosine);
    case TILEFOLD_POST_COS: return wave(x, cosine, [](double v) { return -std::sin(v); });
    case TILEFOLD_POST_SUM: return x + alpha * plus(y, -double(op.zero_point));
    case TILEFOLD_POST_ADD: return x + y;
    case TILEFOLD_POST_SUB: return evaluate(std::minus<>(), x, y);
    case TILEFOLD_POST_MUL: return x * y;
    case TILEFOLD_POST_DIV: return evaluate(std::divides<>(), x, y);
    case TILEFOLD_POST_MIN: return evaluate(minimum, x, y);
    case TILEFOLD_POST_MAX: return evaluate(maximum, x, y);
    case TILEFOLD_POST_PRELU: return leaky(x, y);
    default: throw std::invalid_argument("the reference has no post-op " + std::to_string(op.kind));
  }
}

// The operand's value for an output. One of rank 1 runs along the channels, and others line up with
// the output's last axes.
double broadcast(const View& operand, const Index& output, size_t output_rank) {
  const size_t rank = operand.shape.size();
  const size_t first = rank == 1 ? 1 : output_rank - rank;
  Index index{};
  for (size_t axis = 0; axis < rank; ++axis) {
    if (operand.shape[axis] > 1) index[axis] = output[first + axis];
  }
  return operand[index];
}

}  // namespace

Expected apply_post_op(const ReferencePostOp& op, const Expected& x, double y) {
  return post_op(op, x, Expected::around(y));
}

Expected perhaps_rounded(int32_t type, Expected x) {
  if (x.low > x.high) return x;
  x.low = std::min(x.low, round_to(type, x.low));
  x.high = std::max(x.high, round_to(type, x.high));
  return x;
}

Expected apply_post_ops(const std::vector<ReferencePostOp>& post_ops, size_t rank,
                        const Index& output, Expected x) {
  for (const ReferencePostOp& op : post_ops) {
    const double y = op.operand.data != nullptr ? broadcast(op.operand, output, rank) : 0;
    x = apply_post_op(op, x, y);
  }
  return x;
}

Expected dequantized(const Expected& x, int32_t zero_point, double scale, double bias) {
  return plus(times(plus(x, -double(zero_point)), scale), bias);
}

Expected quantized(const Expected& x, double scale, int32_t zero_point) {
  return plus(times(x, 1 / scale), zero_point);
}

}  // namespace tilefold::reference

#include "ops/lrn/kernels/formula.hpp"

#include "kernels/common/math.hpp"

namespace tilefold::impl {

using jit::Vec;

int LrnArithmetic::working_registers(const LrnFormula& formula) {
  return formula.uses_power() ? math::kMathRegisters : 4;
}

// The backward pass raises the inverse root to as much as the seventh power. One Newton step from
// an estimate of 11 bits is too coarse for that, so it then takes a step of the second order.
LrnArithmetic::LrnArithmetic(jit::Builder& k, const LrnFormula& formula, bool backward,
                             int64_t spare_registers)
    : formula_(formula), backward_(backward), second_order_(backward && k.estimate_bits() < 14) {
  const auto constant = [&](float value) {
    return spare_registers-- > 0 ? k.variable(value) : k.constant(value);
  };
  // w is scaled so as to halve its inverse root, which saves Newton's step a multiplication.
  const float factor = formula.beta == 0.75F ? 16 : formula.beta == 0.5F ? 4 : 1;
  if (formula.uses_roots()) newton_ = constant(second_order_ ? 1 : 3);
  scale_ = constant(factor * formula.scale);
  k_ = constant(factor * formula.k);
}

// For beta 0.75, one root comes from the divider and one from the multipliers, to keep both busy.
Vec LrnArithmetic::base(Vec squares) const {
  const Vec w = fma(squares, scale_, k_);
  return formula_.beta == 0.75F ? sqrt(w) : w;
}

// Gives 2 / sqrt(value). With r the CPU's estimate and e = 1 - value r^2, that is 2 r (1 -
// e)^(-1/2) = r (2 + e + 3 e^2 / 4 + ...). At 0 and infinity r is exact but e is NaN, which `min`
// turns into a number.
Vec LrnArithmetic::twice_rsqrt(Vec value) const {
  const Vec r = rsqrt_estimate(value);
  // `rest` is e in a step of the second order, and otherwise 2 + e.
  const Vec rest = min(fnma(r * r, value, newton_), newton_);
  return r * (second_order_ ? fma(fma(rest, 0.75F, newton_), rest, 2.F) : rest);
}

LrnArithmetic::Powers LrnArithmetic::powers(Vec base) const {
  if (formula_.uses_roots()) {
    const Vec root = twice_rsqrt(base);
    return {root, backward_ || formula_.beta == 0.75F ? root * root : Vec{}};
  }
  if (formula_.uses_power()) {
    return {math::pow(base, -formula_.beta), backward_ ? 1.F / base : Vec{}};
  }
  const Vec reciprocal = 1.F / base;
  return {reciprocal, reciprocal};
}

Vec LrnArithmetic::scaled(const Powers& powers, Vec value) const {
  const Vec product = powers.first * value;
  return formula_.beta == 0.75F ? product * powers.second : product;
}

Vec LrnArithmetic::term(const Powers& powers, Vec scaled_g, Vec x) const {
  const Vec product = powers.second * x;
  return (formula_.beta == 0.75F ? product * powers.second : product) * scaled_g;
}

Vec LrnArithmetic::gradient(Vec terms, Vec x, Vec scaled_g) const {
  return fnma(terms * x, 2 * formula_.scale * formula_.beta, scaled_g);
}

}  // namespace tilefold::impl

// Defines math::sin and math::cos. Both take the nearest multiple of pi off an angle, which for a
// cosine is a quarter turn further on, and then sum a series for the sine.
#include <array>
#include <numbers>

#include "kernels/common/math.hpp"

namespace tilefold::impl::math {
namespace {

// Adding this rounds to an integer, and leaves its parity in the lowest bit.
constexpr float kWholeRounder = 0x1.8p23F;

// From here on, three floats of pi are too few.
constexpr float kHugeAngle = 0x1p20F;

Vec negated_if_odd(Vec angle, Vec rounded) { return bit_xor(angle, shift_left(rounded, 31)); }

// Gives an angle of at most 1.68 in size that has the wanted sine.
Vec reduce_ordinary(Vec x, bool is_cosine) {
  constexpr float kInverse = std::numbers::inv_pi_v<float>;
  const Vec rounded =
      is_cosine ? fma(x, kInverse, 0.5F) + kWholeRounder : fma(x, kInverse, kWholeRounder);
  const Vec halves = is_cosine ? rounded - kWholeRounder - 0.5F : rounded - kWholeRounder;
  // The parts of pi are all positive, so that -0 keeps its sign.
  for (const float part : {0x1.921fb4p1F, 0x1.4442dp-23F, 0x1.84698ap-47F}) {
    x = fnma(halves, part, x);
  }
  return negated_if_odd(x, rounded);
}

// Takes the nearest multiple of `unit` off a term that is at most 2^22 units in size, and gives it.
Vec peel(Vec& term, float unit) {
  const Vec multiple = term + unit * kWholeRounder - unit * kWholeRounder;
  term = term - multiple;
  return multiple;
}

// Does the same for any x, into the variable `angle`. It multiplies x by 192 bits of 1 / (2 pi), 24
// at a time, drops the whole turns of each exact product, and adds up the rest in three parts.
void reduce_huge(Vec x, bool is_cosine, Vec angle) {
  constexpr std::array kDigits{0x28be60p-24F, 0xdb9391p-24F, 0x054a7fp-24F, 0x09d5f4p-24F,
                               0x7d4d37p-24F, 0x7036d8p-24F, 0xa5664fp-24F, 0x10e410p-24F};
  constexpr float kRootOfBase = 0x1p-12F;
  jit::Builder& k = *x.builder;
  const Vec coarse = angle;  // There is no register to spare for it.
  k.assign(coarse, is_cosine ? 0.25F : 0.F);
  const Vec middle = k.variable(0.F);
  const Vec fine = k.variable(0.F);
  const auto add = [&](Vec turns) {
    turns = min(0x1p24F, max(-0x1p24F, turns));
    peel(turns, 0x1p12F);
    peel(turns, 1);
    k.move_into(coarse, coarse + peel(turns, 0x1p-19F));
    k.move_into(middle, middle + peel(turns, 0x1p-39F));
    k.move_into(fine, fine + turns);
  };
  const Vec root = k.variable(1.F);  // The root of a digit's weight, which itself would underflow.
  k.repeat(std::ssize(kDigits), [&] {
    Vec digit = k.variable(0.F);
    float root_here = 1;
    for (const float candidate : kDigits) {
      digit = select_equal(root, root_here, candidate, digit);
      root_here *= kRootOfBase;
    }
    const Vec scaled = x * root * root;
    const Vec product = scaled * digit;
    add(fnma(scaled, digit, product) * -1.F);
    add(product);
    k.move_into(root, root * kRootOfBase);
  });
  const Vec rounded = fma(coarse, 2.F, kWholeRounder);
  const Vec turns = fnma(rounded - kWholeRounder, 0.5F, coarse) + middle + fine;
  k.assign(angle, negated_if_odd(turns * (2 * std::numbers::pi_v<float>), rounded));
}

Vec wave(Vec x, bool is_cosine) {
  jit::Builder& k = *x.builder;
  const Vec angle = reduce_ordinary(x, is_cosine);
  constexpr auto kOverflowsHuge = static_cast<float>(0x1p128 / kHugeAngle);
  k.if_zero(k.non_finite(x * kOverflowsHuge), {}, [&] {
    reduce_huge(x, is_cosine, angle);
    // A result must not depend on the lanes beside it.
    k.assign(angle, select_less(abs(x), kHugeAngle, reduce_ordinary(x, is_cosine), angle));
  });

  // This is a minimax fit, with a relative error of 1.3e-8. Adding 0 to it keeps the sign of -0.
  const Vec square = angle * angle;
  Vec series = k.variable(2.5824945e-06F);
  for (const float coefficient : {-0.00019798845F, 0.0083329175F, -0.16666654F, 0.F}) {
    series = fma(series, square, coefficient);
  }
  return fma(angle, series, angle);
}

}  // namespace

Vec sin(Vec x) { return wave(x, false); }
Vec cos(Vec x) { return wave(x, true); }

}  // namespace tilefold::impl::math

// This is the arithmetic of LRN, in steps that a kernel may space out. Below, x is the input, y the
// output, g the output's gradient and dx the input's.
//
//   w = k + scale * (the window's sum of x^2)        y = x w^-beta
//   term = g x w^(-beta - 1)                         dx = g w^-beta - 2 scale beta x (sum of terms)
#pragma once

#include "jit/builder.hpp"

namespace tilefold::impl {

struct LrnFormula {
  float scale = 0;
  float beta = 0;
  float k = 0;

  bool uses_roots() const { return beta == 0.75F || beta == 0.5F; }
  bool uses_power() const { return !uses_roots() && beta != 1; }
};

// This generates the formula's steps. Their arguments x and g may be operands in memory.
class LrnArithmetic {
 public:
  using Vec = jit::Vec;

  // These are w^-beta and 1 / w. If beta is 0.75 they are instead w^(-1/4) and w^(-1/2), from which
  // those two are made.
  struct Powers {
    Vec first;
    Vec second;
  };

  // Gives the registers that a step needs beside those of its arguments.
  static int working_registers(const LrnFormula& formula);

  // Keeps its constants in as many of `spare_registers` as it has use for.
  LrnArithmetic(jit::Builder& k, const LrnFormula& formula, bool backward, int64_t spare_registers);

  // Gives w, in the form that `powers` takes.
  Vec base(Vec squares) const;
  Powers powers(Vec base) const;

  Vec scaled(const Powers& powers, Vec value) const;  // value w^-beta
  Vec term(const Powers& powers, Vec scaled_g, Vec x) const;
  Vec gradient(Vec terms, Vec x, Vec scaled_g) const;

 private:
  Vec twice_rsqrt(Vec value) const;

  LrnFormula formula_;
  bool backward_;
  bool second_order_;
  Vec scale_;
  Vec k_;
  Vec newton_;
};

}  // namespace tilefold::impl

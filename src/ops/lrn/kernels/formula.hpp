// The arithmetic of local response normalisation, in steps that a kernel may space out.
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

// x and g may be operands in memory.
class LrnArithmetic {
 public:
  using Vec = jit::Vec;

  // w^-beta and 1 / w; but if beta is 0.75, w^(-1/4) and w^(-1/2), which they are made from.
  struct Powers {
    Vec first;
    Vec second;
  };

  // The registers that a step needs beside its arguments'.
  static int working_registers(const LrnFormula& formula);

  // Keeps its constants in as many of `spare_registers` as it has use for.
  LrnArithmetic(jit::Builder& k, const LrnFormula& formula, bool backward, int64_t spare_registers);

  // w, in the form that the next step takes.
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

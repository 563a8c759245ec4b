// Multiplies vectors by a constant matrix. Two rows or columns that mirror each other are split
// into their even and odd parts, which are computed once.
#pragma once

#include "jit/builder.hpp"
#include "kernels/winograd/matrices.hpp"

namespace tilefold::impl {

// How a multiple of one vector is added to another.
enum class Arithmetic {
  fused,
  split,     // Mostly as a multiplication and an addition. See Tuning::stores_stall_fmas.
  integers,  // The lanes are s32.
};

class Multiplier {
 public:
  using Vec = jit::Vec;
  using Sink = std::function<void(int64_t row, Vec value)>;

  Multiplier(jit::Builder& k, Arithmetic arithmetic) : k_(k), arithmetic_(arithmetic) {}

  // Gives each result to `sink` as soon as it exists, to keep few registers in use.
  void apply(const Matrix& matrix, const std::vector<Vec>& inputs, const Sink& sink) const;

 private:
  void apply_by_row_pairs(const Matrix& matrix, const std::vector<Vec>& inputs,
                          const Sink& sink) const;
  void apply_by_column_pairs(Matrix matrix, const std::vector<Vec>& inputs, const Sink& sink) const;
  Vec dot(const std::vector<Rational>& row, const std::vector<Vec>& inputs) const;
  Vec multiple(const Rational& factor, Vec value) const;
  Vec add_multiple(Vec sum, const Rational& factor, Vec value) const;

  jit::Builder& k_;
  Arithmetic arithmetic_;
  bool integers_ = arithmetic_ == Arithmetic::integers;
};

}  // namespace tilefold::impl

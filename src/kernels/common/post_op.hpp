#pragma once

#include <cstdint>
#include <optional>

#include "base/type.hpp"

namespace tilefold::impl {

// The C ABI's numbers; its header gives the formulas.
enum class PostOpKind : int64_t {
  relu = 1,
  clip,
  elu,
  gelu_erf,
  gelu_tanh,
  swish,
  hardswish,
  hardsigmoid,
  logistic,
  tanh,
  mish,
  linear,
  abs,
  square,
  sqrt,
  exp,
  log,
  sum,
  soft_relu,
  pow,
  round,
  add = 64,
  sub,
  mul,
  div,
  min,
  max,
  prelu,
};

constexpr bool takes_operand(PostOpKind kind) {
  return PostOpKind::add <= kind && kind <= PostOpKind::prelu;
}

constexpr bool is_known(PostOpKind kind) {
  return takes_operand(kind) || (PostOpKind::relu <= kind && kind <= PostOpKind::round);
}

struct PostOp {
  PostOpKind kind{};
  float alpha = 0;
  float beta = 0;  // The zero point of a sum.
  int tensor = 0;  // Which of the epilogue's tensors is the operand. `sum` reads 0, the output.
  std::optional<Type> sum_type{};  // If it is not the output's.
};

constexpr int kMaxPostOps = 256;
constexpr int kMaxEpilogueTensors = kMaxPostOps + 5;  // With the output, the bias and int8's.

}  // namespace tilefold::impl

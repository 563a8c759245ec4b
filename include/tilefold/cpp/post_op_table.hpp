// The table of post-ops. The library, its log, the command, the Python module and the C++ API take
// each one's name and parameters from here, and tilefold.h has the formulas. It is not for users.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "tilefold/tilefold.h"

namespace tilefold::detail {

enum class PostOpKind : int64_t {
  relu = TILEFOLD_POST_RELU,
  clip = TILEFOLD_POST_CLIP,
  elu = TILEFOLD_POST_ELU,
  gelu_erf = TILEFOLD_POST_GELU_ERF,
  gelu_tanh = TILEFOLD_POST_GELU_TANH,
  swish = TILEFOLD_POST_SWISH,
  hardswish = TILEFOLD_POST_HARDSWISH,
  hardsigmoid = TILEFOLD_POST_HARDSIGMOID,
  logistic = TILEFOLD_POST_LOGISTIC,
  tanh = TILEFOLD_POST_TANH,
  mish = TILEFOLD_POST_MISH,
  linear = TILEFOLD_POST_LINEAR,
  abs = TILEFOLD_POST_ABS,
  square = TILEFOLD_POST_SQUARE,
  sqrt = TILEFOLD_POST_SQRT,
  exp = TILEFOLD_POST_EXP,
  log = TILEFOLD_POST_LOG,
  sum = TILEFOLD_POST_SUM,
  soft_relu = TILEFOLD_POST_SOFT_RELU,
  pow = TILEFOLD_POST_POW,
  round = TILEFOLD_POST_ROUND,
  erf = TILEFOLD_POST_ERF,
  sin = TILEFOLD_POST_SIN,
  cos = TILEFOLD_POST_COS,
  add = TILEFOLD_POST_ADD,
  sub = TILEFOLD_POST_SUB,
  mul = TILEFOLD_POST_MUL,
  div = TILEFOLD_POST_DIV,
  min = TILEFOLD_POST_MIN,
  max = TILEFOLD_POST_MAX,
  prelu = TILEFOLD_POST_PRELU,
};

// What a post-op's alpha or beta means. Python takes those that have a name, in order.
struct PostOpParameter {
  std::string_view name{};
  float by_default = 0;  // As in PyTorch.
};

struct PostOpRow {
  PostOpKind kind;
  std::string_view name;  // It is also oneDNN's, without "eltwise_" or "binary_".
  PostOpParameter alpha{};
  PostOpParameter beta{};
};

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline constexpr auto kPostOpTable = std::to_array<PostOpRow>({
    {PostOpKind::relu, "relu", {"slope", 0}},
    {PostOpKind::clip, "clip", {"low", -kInfinity}, {"high", kInfinity}},
    {PostOpKind::elu, "elu", {"alpha", 1}},
    {PostOpKind::gelu_erf, "gelu_erf"},
    {PostOpKind::gelu_tanh, "gelu_tanh"},
    {PostOpKind::swish, "swish", {"alpha", 1}},
    {PostOpKind::hardswish, "hardswish", {"alpha", 1.0F / 6}, {"beta", 0.5F}},
    {PostOpKind::hardsigmoid, "hardsigmoid", {"alpha", 1.0F / 6}, {"beta", 0.5F}},
    {PostOpKind::logistic, "logistic"},
    {PostOpKind::tanh, "tanh"},
    {PostOpKind::mish, "mish"},
    {PostOpKind::linear, "linear", {"alpha", 1}, {"beta", 0}},
    {PostOpKind::abs, "abs"},
    {PostOpKind::square, "square"},
    {PostOpKind::sqrt, "sqrt"},
    {PostOpKind::exp, "exp"},
    {PostOpKind::log, "log"},
    {PostOpKind::sum, "sum", {"scale", 1}},
    {PostOpKind::soft_relu, "soft_relu", {"alpha", 1}},
    {PostOpKind::pow, "pow", {.by_default = 1}, {"exponent", 1}},
    {PostOpKind::round, "round"},
    {PostOpKind::erf, "erf"},
    {PostOpKind::sin, "sin"},
    {PostOpKind::cos, "cos"},
    {PostOpKind::add, "add"},
    {PostOpKind::sub, "sub"},
    {PostOpKind::mul, "mul"},
    {PostOpKind::div, "div"},
    {PostOpKind::min, "min"},
    {PostOpKind::max, "max"},
    {PostOpKind::prelu, "prelu"},
});

// Post-ops that combine x with an operand y are numbered from TILEFOLD_POST_ADD on.
constexpr bool takes_operand(PostOpKind kind) { return kind >= PostOpKind::add; }

// Returns null for a number that is no post-op's.
constexpr const PostOpRow* row_of(PostOpKind kind) {
  for (const PostOpRow& row : kPostOpTable) {
    if (row.kind == kind) return &row;
  }
  return nullptr;
}

template <int32_t kKind>
inline constexpr float kDefaultAlpha = row_of(PostOpKind{kKind})->alpha.by_default;
template <int32_t kKind>
inline constexpr float kDefaultBeta = row_of(PostOpKind{kKind})->beta.by_default;

}  // namespace tilefold::detail

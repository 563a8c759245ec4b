// Describes one post-op to the epilogue, which generates its code.
#pragma once

#include <optional>

#include "base/type.hpp"
#include "tilefold/cpp/post_op_table.hpp"

namespace tilefold::impl {

using detail::PostOpKind;
using detail::row_of;
using detail::takes_operand;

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

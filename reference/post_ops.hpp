// The post-ops, scales and zero points by their definitions, with the error that each step may add.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/expected.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// A post-op as tilefold.h defines it.
struct ReferencePostOp {
  int32_t kind = 0;
  float alpha = 0;
  float beta = 0;
  /// The operand is broadcast by the library's rule. For TILEFOLD_POST_SUM, it is a copy of the
  /// output before the call.
  View operand{};
  int32_t zero_point = 0;  // Only a sum has one.
};

/// One post-op on x, with y as its operand's value. The view in `op` is not used.
Expected apply_post_op(const ReferencePostOp& op, const Expected& x, double y);

/// A value between two nodes of a network, which is rounded to its type unless they are fused.
Expected perhaps_rounded(int32_t type, Expected x);

/// Takes x, the element at `output` of a tensor of that rank, through the post-ops.
Expected apply_post_ops(const std::vector<ReferencePostOp>& post_ops, size_t rank,
                        const Index& output, Expected x);

/// (x - zero_point) * scale + bias, where the scale may itself have been rounded.
Expected dequantized(const Expected& x, int32_t zero_point, double scale, double bias = 0);

/// x * (1 / scale) + zero_point, before it is rounded to the output's type.
Expected quantized(const Expected& x, double scale, int32_t zero_point = 0);

}  // namespace tilefold::reference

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

/// Takes x, the element at `output` of a tensor of that rank, through the post-ops.
Expected apply_post_ops(const std::vector<ReferencePostOp>& post_ops, size_t rank,
                        const Index& output, Expected x);

/// (x - zero_point) * scale + bias, where the scale may itself have been rounded.
Expected dequantized(const Expected& x, int32_t zero_point, double scale, double bias = 0);

/// x * (1 / scale) + zero_point, before it is rounded to the output's type.
Expected quantized(const Expected& x, double scale, int32_t zero_point = 0);

}  // namespace tilefold::reference

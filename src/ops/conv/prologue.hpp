// A prologue is a chain of post-ops that a convolution applies to its input as it reads it. The
// results have the bits that they would have if a map had first written them to an f32 tensor, so
// the padding is still zeros.
#pragma once

#include <span>
#include <vector>

#include "base/float_mode.hpp"
#include "ops/core/call.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl::conv {

struct Prologue {
  std::vector<PostOp> post_ops{};
  std::vector<Strides> operands{};  // They are broadcast to the input's shape.

  bool empty() const { return post_ops.empty(); }
};

// One call's input, with what its prologue needs.
struct InputData {
  const void* values = nullptr;
  std::span<const Tensor> operands{};
  Denormals denormals = Denormals::flushed;  // The mode of the thread that reads it.
};

// Gives a prologue's post-ops. Refuses a sum, a constant operand, and weights that are integers.
std::vector<PostOp> checked_prologue(std::span<const PostOpSetting> settings, Type weights);

// Gives a call's prologue. Refuses operands that are not f32, vary from pixel to pixel within a
// sample, or have gaps between their channels.
Prologue prologue_of(const std::vector<PostOp>& post_ops, const Call& call);

}  // namespace tilefold::impl::conv

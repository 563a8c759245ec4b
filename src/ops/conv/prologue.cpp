#include "ops/conv/prologue.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/core/mapper.hpp"

namespace tilefold::impl::conv {

std::vector<PostOp> checked_prologue(std::span<const PostOpSetting> settings, Type weights) {
  if (!settings.empty() && is_integer(weights)) {
    refuse("the weights are ", weights, ", but a prologue needs f32, bf16 or f16");
  }
  return chain_with_given_operands(settings).post_ops();
}

Prologue prologue_of(const std::vector<PostOp>& post_ops, const Call& call) {
  const auto wanted =
      std::ranges::count_if(post_ops, [](const PostOp& op) { return takes_operand(op.kind); });
  if (std::ssize(call.prologue_operands) != wanted) {
    refuse("the prologue takes ", wanted, " operands, but this call has ",
           call.prologue_operands.size());
  }
  Prologue prologue{post_ops};
  for (const Tensor& operand : call.prologue_operands) {
    const std::string name = concat("the prologue's operand ", prologue.operands.size());
    const Strides strides = broadcast(operand, call.input.shape, name);
    if (operand.type != Type::f32) refuse(name, " is ", operand.type, ", but it must be f32");
    if (strides.pixel != Point{strides.pixel[kBatch]}) {
      refuse(name, " has shape ", operand.shape, ", but it may vary only by sample and channel");
    }
    if (strides.channel != 0 && !strides.has_contiguous_channels()) {
      refuse(name, " has channels at stride ", strides.channel, ", but they must be contiguous");
    }
    prologue.operands.push_back(strides);
  }
  return prologue;
}

}  // namespace tilefold::impl::conv

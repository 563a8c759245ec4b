// A post-op chain holds a layer's post-ops and its copies of their constant operands. It checks the
// operands that come with a call, and tells the epilogue where all of them are.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/memory.hpp"
#include "base/tensor.hpp"
#include "kernels/common/post_op.hpp"
#include "ops/core/signature.hpp"
#include "ops/core/strides.hpp"

namespace tilefold::impl {

// One post-op as the caller gives it.
struct PostOpSetting {
  PostOpKind kind{};
  float alpha = 0;
  float beta = 0;
  std::optional<Tensor> operand{};  // Absent if there is none, or if it comes with each call.
  std::optional<Type> sum_type{};
  int32_t sum_zero_point = 0;
};

// Refuses a post-op that is wrong by itself. `name` is for the message.
void validate_post_op(const PostOpSetting& op, const std::string& name);

// Only an operand's shape matters to a plan, since the layer copies it to f32 in its own layout.
inline void sign(Signature& signature, const PostOpSetting& post_op) {
  const auto& [kind, alpha, beta, operand, sum_type, sum_zero_point] = post_op;
  signature.add(kind, alpha, beta, operand ? std::optional(operand->shape) : std::nullopt, sum_type,
                sum_zero_point);
}

// The layouts of the epilogue's tensors, and the post-ops that it applies on the way to the output.
struct Destination {
  std::vector<Strides> tensors{};  // The output, and then operands broadcast to its shape.
  std::vector<PostOp> post_ops{};
};

using TensorPointers = std::array<void*, kMaxEpilogueTensors>;

class PostOpChain {
 public:
  // Validates a post-op and appends it. If it has a constant operand, this gives the chain's f32
  // copy of that. `name` is for messages. `rank` is the output's, and tells which of the operand's
  // axes holds the channels, which the copy keeps contiguous.
  std::span<float> add(const PostOpSetting& setting, const std::string& name, int rank);

  const std::vector<PostOp>& post_ops() const { return post_ops_; }

  // Appends the post-ops and their tensors to a destination that has only its output so far.
  // Refuses operands, or an output, that do not suit them.
  void append_to(Destination& destination, const Tensor& output,
                 std::span<const Tensor> given) const;

  // Fills in the epilogue's pointers for one call. Refuses an operand that the output would
  // overwrite before it is read.
  void locate(const Tensor& output, std::span<const Tensor> given, TensorPointers& pointers) const;

 private:
  struct Operand {
    std::string name;
    std::optional<Tensor> constant;  // Absent if it comes with each call.
    Buffer storage;
  };

  std::vector<PostOp> post_ops_;
  std::vector<Operand> operands_;
};

}  // namespace tilefold::impl

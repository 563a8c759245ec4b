// A layer's post-ops, with its copies of their constant operands.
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

struct PostOpSetting {
  PostOpKind kind{};
  float alpha = 0;
  float beta = 0;
  std::optional<Tensor> operand{};  // Absent if there is none, or if it comes with each call.
  std::optional<Type> sum_type{};
  int32_t sum_zero_point = 0;
};

// A layer copies an operand to f32 in an order of its own, so only the shape reaches a plan.
inline void sign(Signature& signature, const PostOpSetting& post_op) {
  const auto& [kind, alpha, beta, operand, sum_type, sum_zero_point] = post_op;
  signature.add(kind, alpha, beta, operand ? std::optional(operand->shape) : std::nullopt, sum_type,
                sum_zero_point);
}

// What a plan knows of where its results go.
struct Destination {
  std::vector<Strides> tensors{};  // The output, and then operands broadcast to its shape.
  std::vector<PostOp> post_ops{};
};

using TensorPointers = std::array<void*, kMaxEpilogueTensors>;

class PostOpChain {
 public:
  // Validates it and puts it last. `name` is for messages. `rank`, the output's, says which axis of
  // a constant operand to keep contiguous. Gives the copy of that operand, in f32, if there is one.
  std::span<float> add(const PostOpSetting& setting, const std::string& name, int rank);

  const std::vector<PostOp>& post_ops() const { return post_ops_; }

  // Appends the post-ops and their tensors to a destination that has only its output so far.
  // Refuses operands, or an output, that do not suit them.
  void append_to(Destination& destination, const Tensor& output,
                 std::span<const Tensor> given) const;

  // The epilogue's pointers. Refuses an operand that the output would overwrite too soon.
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

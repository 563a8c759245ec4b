// Post-ops: the elementwise steps that a layer applies to its results before it stores them.
// Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <optional>
#include <vector>

#include "tilefold/cpp/post_op_table.hpp"
#include "tilefold/cpp/tensor.hpp"

namespace tilefold {

namespace detail {
class CPostOps;
}  // namespace detail

/// The second argument of a post-op: a scalar, a tensor that the layer copies, or by default a
/// tensor that comes with each call.
class Operand {
 public:
  Operand() = default;
  Operand(float scalar) : scalar_(scalar) {}
  Operand(const ConstTensor& tensor) : tensor_(tensor) {}
  Operand(const Tensor& tensor) : tensor_(tensor) {}

 private:
  friend class detail::CPostOps;
  std::optional<float> scalar_;
  std::optional<ConstTensor> tensor_;
};

/// One step after the bias. tilefold.h has the formulas, and parameters default as in PyTorch.
struct PostOp {
  int32_t kind = 0;
  float alpha = 0;
  float beta = 0;
  Operand operand{};
  std::optional<Type> sum_type{};
  int32_t sum_zero_point = 0;

  static PostOp relu(float negative_slope = detail::kDefaultAlpha<TILEFOLD_POST_RELU>) {
    return {TILEFOLD_POST_RELU, negative_slope};
  }
  static PostOp clip(float low, float high) { return {TILEFOLD_POST_CLIP, low, high}; }
  static PostOp elu(float alpha = detail::kDefaultAlpha<TILEFOLD_POST_ELU>) {
    return {TILEFOLD_POST_ELU, alpha};
  }
  static PostOp gelu_erf() { return {TILEFOLD_POST_GELU_ERF}; }
  static PostOp gelu_tanh() { return {TILEFOLD_POST_GELU_TANH}; }
  static PostOp swish(float alpha = detail::kDefaultAlpha<TILEFOLD_POST_SWISH>) {
    return {TILEFOLD_POST_SWISH, alpha};
  }
  static PostOp hardswish(float alpha = detail::kDefaultAlpha<TILEFOLD_POST_HARDSWISH>,
                          float beta = detail::kDefaultBeta<TILEFOLD_POST_HARDSWISH>) {
    return {TILEFOLD_POST_HARDSWISH, alpha, beta};
  }
  static PostOp hardsigmoid(float alpha = detail::kDefaultAlpha<TILEFOLD_POST_HARDSIGMOID>,
                            float beta = detail::kDefaultBeta<TILEFOLD_POST_HARDSIGMOID>) {
    return {TILEFOLD_POST_HARDSIGMOID, alpha, beta};
  }
  static PostOp logistic() { return {TILEFOLD_POST_LOGISTIC}; }
  static PostOp tanh() { return {TILEFOLD_POST_TANH}; }
  static PostOp mish() { return {TILEFOLD_POST_MISH}; }
  static PostOp linear(float alpha, float beta = detail::kDefaultBeta<TILEFOLD_POST_LINEAR>) {
    return {TILEFOLD_POST_LINEAR, alpha, beta};
  }
  static PostOp abs() { return {TILEFOLD_POST_ABS}; }
  static PostOp square() { return {TILEFOLD_POST_SQUARE}; }
  static PostOp sqrt() { return {TILEFOLD_POST_SQRT}; }
  static PostOp exp() { return {TILEFOLD_POST_EXP}; }
  static PostOp log() { return {TILEFOLD_POST_LOG}; }
  static PostOp soft_relu(float alpha = detail::kDefaultAlpha<TILEFOLD_POST_SOFT_RELU>) {
    return {TILEFOLD_POST_SOFT_RELU, alpha};
  }
  static PostOp pow(float exponent) { return {TILEFOLD_POST_POW, 1, exponent}; }
  static PostOp round() { return {TILEFOLD_POST_ROUND}; }
  static PostOp erf() { return {TILEFOLD_POST_ERF}; }
  static PostOp sin() { return {TILEFOLD_POST_SIN}; }
  static PostOp cos() { return {TILEFOLD_POST_COS}; }
  static PostOp sum(float scale = detail::kDefaultAlpha<TILEFOLD_POST_SUM>, int32_t zero_point = 0,
                    std::optional<Type> type = {}) {
    return {TILEFOLD_POST_SUM, scale, 0, {}, type, zero_point};
  }
  static PostOp add(const Operand& y = {}) { return {TILEFOLD_POST_ADD, 0, 0, y}; }
  static PostOp sub(const Operand& y = {}) { return {TILEFOLD_POST_SUB, 0, 0, y}; }
  static PostOp mul(const Operand& y = {}) { return {TILEFOLD_POST_MUL, 0, 0, y}; }
  static PostOp div(const Operand& y = {}) { return {TILEFOLD_POST_DIV, 0, 0, y}; }
  static PostOp min(const Operand& y = {}) { return {TILEFOLD_POST_MIN, 0, 0, y}; }
  static PostOp max(const Operand& y = {}) { return {TILEFOLD_POST_MAX, 0, 0, y}; }
  static PostOp prelu(const Operand& slope = {}) { return {TILEFOLD_POST_PRELU, 0, 0, slope}; }
};

namespace detail {

// Post-ops as C structs, with the operands that those point to. `steps` must outlive it.
class CPostOps {
 public:
  explicit CPostOps(const std::vector<PostOp>& steps) : operands_(steps.size()) {
    for (const PostOp& step : steps) {
      std::optional<ConstTensor>& operand = operands_[post_ops_.size()];
      operand = step.operand.tensor_;
      if (step.operand.scalar_) operand.emplace(&*step.operand.scalar_, Dims{});
      tilefold_post_op& post_op =
          post_ops_.emplace_back(tilefold_post_op_init(step.kind, step.alpha, step.beta));
      post_op.operand = c_tensor(operand);
      if (step.sum_type) post_op.sum_type = static_cast<int32_t>(*step.sum_type);
      post_op.sum_zero_point = step.sum_zero_point;
    }
  }
  CPostOps(const CPostOps&) = delete;
  CPostOps& operator=(const CPostOps&) = delete;

  const tilefold_post_op* data() const { return post_ops_.data(); }
  size_t size() const { return post_ops_.size(); }

 private:
  std::vector<std::optional<ConstTensor>> operands_;
  std::vector<tilefold_post_op> post_ops_;
};

}  // namespace detail

}  // namespace tilefold

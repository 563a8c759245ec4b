#include "ops/core/post_op_chain.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "base/quantization.hpp"

namespace tilefold::impl {
namespace {

void validate_sum(const PostOp& sum, Type output) {
  const Type type = sum.sum_type.value_or(output);
  if (size_of(type) != size_of(output)) {
    refuse("a sum reads the output as ", type, ", but the output is ", output,
           ", which has another size");
  }
  if (size_of(type) == 1) require_zero_point(static_cast<int64_t>(sum.beta), type, "a sum");
}

}  // namespace

void validate_post_op(const PostOpSetting& op, const std::string& name) {
  if (row_of(op.kind) == nullptr)
    refuse(name, " has the unknown kind ", static_cast<int64_t>(op.kind));
  if (std::isnan(op.alpha) || std::isnan(op.beta)) refuse(name, " has a parameter that is NaN");
  if (op.operand && !takes_operand(op.kind))
    refuse(name, " has an operand, but its kind takes none");
  if (op.kind != PostOpKind::sum && (op.sum_type || op.sum_zero_point != 0)) {
    refuse(name, " has a sum's type or zero point, but it is no sum");
  }
}

std::span<float> PostOpChain::add(const PostOpSetting& setting, const std::string& name, int rank) {
  validate_post_op(setting, name);
  const KernelFloatMode mode;
  PostOp& op = post_ops_.emplace_back(PostOp{setting.kind, setting.alpha, setting.beta});
  if (op.kind == PostOpKind::sum) op.beta = static_cast<float>(setting.sum_zero_point);
  op.sum_type = setting.sum_type;
  if (!takes_operand(op.kind)) return {};
  Operand& operand = operands_.emplace_back(Operand{"the operand of " + name, {}, {}});
  op.tensor = static_cast<int>(operands_.size());
  if (!setting.operand) return {};
  const Shape& shape = setting.operand->shape;
  operand.storage = Buffer(shape.elements() * kFloatBytes);
  const int channel_axis = shape.rank - std::max({rank, shape.rank, 2}) + 1;
  operand.constant = Tensor::dense(operand.storage.floats(), shape, channel_axis);
  copy_elements(*setting.operand, *operand.constant);
  return {operand.storage.floats(), static_cast<size_t>(shape.elements())};
}

void PostOpChain::append_to(Destination& destination, const Tensor& output,
                            std::span<const Tensor> given) const {
  const auto wanted =
      std::ranges::count_if(operands_, [](const Operand& o) { return !o.constant; });
  if (std::ssize(given) != wanted) {
    refuse("the post-ops take ", wanted, " operands with each call, but this call has ",
           given.size());
  }
  for (const PostOp& op : post_ops_) {
    if (op.kind == PostOpKind::sum) validate_sum(op, output.type);
    destination.post_ops.push_back(op);
  }
  const Tensor* next = given.data();
  for (const Operand& operand : operands_) {
    destination.tensors.push_back(
        broadcast(operand.constant ? *operand.constant : *next++, output.shape, operand.name));
  }
}

void PostOpChain::locate(const Tensor& output, std::span<const Tensor> given,
                         TensorPointers& pointers) const {
  for (size_t i = 0; i < given.size(); ++i) {
    if (overlap(given[i], output) && !given[i].is_same_view(output)) {
      refuse("the output overlaps operand ", i, ", but it must be apart from it or the same view");
    }
  }
  pointers[0] = output.data;
  const Tensor* next = given.data();
  std::ranges::transform(operands_, pointers.begin() + 1, [&](const Operand& operand) {
    return operand.constant ? operand.constant->data : next++->data;
  });
}

}  // namespace tilefold::impl

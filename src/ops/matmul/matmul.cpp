#include "ops/matmul/matmul.hpp"

#include <algorithm>
#include <utility>

#include "ops/core/mapper.hpp"
#include "ops/core/tiny_data.hpp"
#include "ops/matmul/plan.hpp"

namespace tilefold::impl::matmul {
namespace {

void validate(const Call& call) {
  const Shape& left = call.input.shape;
  const Shape& right = call.given_weights().shape;
  const int rank = left.rank;
  if (rank < 2 || right.rank != rank || right[rank - 2] != left[rank - 1] ||
      !std::equal(left.extents.begin(), left.extents.begin() + rank - 2, right.extents.begin())) {
    refuse("the factors have shapes ", left, " and ", right,
           ", but they must be (..., M, K) and (..., K, N)");
  }
  Shape product = left;
  product.extents[rank - 1] = right[rank - 1];
  if (call.output.shape != product) {
    refuse("the output has shape ", call.output.shape, ", but the product has shape ", product);
  }
  const Roles roles(call);
  roles.require_writable_results();
  roles.for_each([](const Role& role) {
    require_real(*role.tensor, role.name);
    require_unblocked(*role.tensor, role.name);
  });
}

// Gives a view whose channels are this axis, as a convolution's are the axis that it sums over.
Tensor with_channels(Tensor tensor, int axis) {
  std::swap(tensor.shape.extents[1], tensor.shape.extents[axis]);
  std::swap(tensor.strides[1], tensor.strides[axis]);
  return tensor;
}

}  // namespace

Matmul::Matmul(std::span<const PostOpSetting> post_ops, const Cpu& cpu) : Operation(cpu) {
  post_ops_ = chain_with_given_operands(post_ops);
  share_plans(post_ops);
}

int Matmul::variant_of(const Call& call) const {
  call.quantization.require_none();
  return 0;
}

std::unique_ptr<Plan> Matmul::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  validate(call);
  require_given_operands(post_ops_, call);
  if (call.output.shape.elements() == 0) return make_idle_plan();
  return make_matmul_plan(Problem(call, cpu.target.lanes), post_ops_.post_ops(),
                          call.resources.executor.workers, cpu);
}

// Either factor may have the part of a convolution's input, of which only some pixels are tiny.
void Matmul::execute(const Plan& plan, const Call& call) const {
  const int rank = call.input.shape.rank;
  const Tensor left = with_channels(call.input, rank - 1);
  const Tensor right = with_channels(call.given_weights(), rank - 2);
  const bool is_tiny = left.shape.elements() > 0 && right.shape.elements() > 0 &&
                       (denormals_for(left, size_of_factor(right)) == Denormals::kept ||
                        denormals_for(right, size_of_factor(left)) == Denormals::kept);
  run_plan(plan, call, {.denormals = is_tiny ? Denormals::kept : Denormals::flushed});
}

}  // namespace tilefold::impl::matmul

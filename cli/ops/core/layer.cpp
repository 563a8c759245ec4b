#include "cli/ops/core/layer.hpp"

#include "cli/ops/core/driver.hpp"

namespace tilefold::cli {

std::unique_ptr<Layer> make_layer(const Problem& problem, const Parameters& parameters) {
  return problem.driver->layer(problem, parameters);
}

inspect::Explanation explain_problem(const Problem& problem) {
  // The library takes weights that are whole numbers for a handmade filter, and never gives those
  // to Winograd. So the plan is asked for with reals.
  const Values values = problem.is_int8() ? Values::integers : Values::reals;
  return make_layer(problem, Parameters(problem, values, Memory::aligned))->explain();
}

std::vector<PostOp> post_ops_of(const Problem& problem, const Parameters& parameters) {
  std::vector<PostOp> post_ops;
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    PostOp& step = post_ops.emplace_back(PostOp{op.kind, op.alpha, op.beta});
    if (op.is_held()) {
      step.operand = ConstTensor({parameters.operands[i].data(), static_cast<Type>(*op.type)},
                                 op.mask == 0 ? Dims{} : Dims{problem.output.shape[1]});
    } else if (op.kind == TILEFOLD_POST_SUM) {
      if (op.type) step.sum_type = static_cast<Type>(*op.type);
      step.sum_zero_point = op.zero_point;
    }
  }
  return post_ops;
}

CallExtras::CallExtras(const Problem& problem, const Parameters& parameters)
    : memory_(parameters.operands), quantizers_(parameters.quantizers) {
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    if (problem.post_ops[i].has_operand() && !problem.post_ops[i].is_held()) {
      operands_.push_back(tensor_of(problem.operands[i], memory_[i].data()));
    }
  }
}

Call CallExtras::call(std::span<std::byte> scratch) const {
  const auto& [input, weights, output] = quantizers_;
  return {.operands = operands_,
          .scratch = scratch,
          .input = {input.scales, input.zero_points},
          .weights = {weights.scales, weights.zero_points},
          .output = {output.scales, output.zero_points}};
}

}  // namespace tilefold::cli

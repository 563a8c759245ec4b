#include "cli/ops/core/network_layer.hpp"

#include <fmt/format.h>

#include <utility>

#include "cli/text.hpp"

namespace tilefold::cli {

NetworkLayer::NetworkLayer(const Problem& problem, Parameters parameters)
    : parameters_(std::move(parameters)), output_(tensor_of(problem.output)) {}

inspect::Explanation NetworkLayer::explain() const {
  std::vector<std::string> plans;
  std::vector<std::string> operations;
  for (const tilefold::Step& step : network_.steps(inputs_, output_)) {
    plans.push_back(step.plan);
    operations.push_back(step.operations);
  }
  return {.plan = {plans.empty() ? "nothing" : join(plans, ", "), join(operations, ", ")},
          .reason = fmt::format("A network runs these nodes in {} step{}.", plans.size(),
                                plans.size() == 1 ? "" : "s"),
          .scratch_bytes = scratch_bytes()};
}

void NetworkLayer::run(const Activations& tensors, std::span<std::byte> scratch) const {
  inputs_[0] = with_data(inputs_[0], tensors.input);
  network_(inputs_, with_data(output_, tensors.output), {.scratch = scratch});
}

Value NetworkLayer::add_input(const ConstTensor& tensor) {
  inputs_.push_back(tensor);
  return network_.input(static_cast<int>(tensor.shape().size()), tensor.type());
}

Value NetworkLayer::apply_post_ops(Value x, const Problem& problem, const Parameters& parameters) {
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    const Format& format = problem.operands[i];
    const Tensor operand = tensor_of(format, parameters.operands[i].data());
    if (!op.has_operand()) {
      x = x.apply({op.kind, op.alpha, op.beta});
    } else if (op.is_held()) {
      x = x.apply({op.kind, 0, 0, operand});
    } else {
      const Value y = add_input(operand);
      x = x.apply({op.kind}, format.is_float() ? y : network_.convert(y, Type::f32));
    }
  }
  return x;
}

}  // namespace tilefold::cli

// An action is one call of an operation within a network's plan, with views for its tensors.
#pragma once

#include <vector>

#include "network/view.hpp"
#include "ops/core/operation.hpp"

namespace tilefold::impl::network {

// Which of its tensors an operation lets the output be the very same view as.
enum class Overwrites { nothing, operands, input_or_operands };

struct Action {
  std::shared_ptr<const Operation> operation;
  View input;
  View output;
  std::vector<View> operands{};
  Overwrites overwrites = Overwrites::nothing;
  std::optional<View> weights{};
  std::optional<View> bias{};
  Quantizations quantization{};
  int axis = 0;
  std::vector<View> prologue_operands{};
  std::optional<View> moments{};  // A second result.

  std::shared_ptr<const Plan> plan{};

  // Calls visit(view, whether the output may overwrite it) for each view but the output.
  template <class Visit>
  void for_each_other(const Visit& visit) const {
    visit(input, overwrites == Overwrites::input_or_operands);
    for (const View& operand : operands) visit(operand, overwrites != Overwrites::nothing);
    for (const View& operand : prologue_operands) visit(operand, false);
    if (weights) visit(*weights, false);
    if (bias) visit(*bias, false);
    if (moments) visit(*moments, false);
  }

  // Whether one of its own views has the pixels of the input, and not those of the output.
  bool is_on_input_side(const View& view) const {
    return &view == &input ||
           std::ranges::any_of(prologue_operands, [&](const View& each) { return &each == &view; });
  }

  // Calls use(call), with the tensors that locate(view) gives. It allocates nothing.
  template <class Locate, class Use>
  void with_call(const Locate& locate, const Resources& resources, const Use& use) const {
    // The room is left uninitialised, since filling it would slow every call.
    alignas(Tensor) std::array<std::byte, 2 * kMaxPostOps * sizeof(Tensor)> room;
    auto* const tensors = reinterpret_cast<Tensor*>(room.data());
    for (size_t i = 0; i < operands.size(); ++i)
      std::construct_at(tensors + i, locate(operands[i]));
    Tensor* const for_prologue = tensors + operands.size();
    for (size_t i = 0; i < prologue_operands.size(); ++i)
      std::construct_at(for_prologue + i, locate(prologue_operands[i]));
    use(Call{.input = locate(input),
             .output = locate(output),
             .weights = weights ? std::optional(locate(*weights)) : std::nullopt,
             .bias = bias ? std::optional(locate(*bias)) : std::nullopt,
             .moments = moments ? std::optional(locate(*moments)) : std::nullopt,
             .operands = {tensors, operands.size()},
             .quantization = quantization,
             .axis = axis,
             .resources = resources,
             .prologue_operands = {for_prologue, prologue_operands.size()}});
  }
};

// The actions that compute one group of nodes. That is what callers see, and time.
struct Step {
  std::vector<int> nodes;  // In order.
  int main;
  Range actions;
};

}  // namespace tilefold::impl::network

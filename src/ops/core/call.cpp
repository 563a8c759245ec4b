#include "ops/core/call.hpp"

namespace tilefold::impl {
namespace {

Role role(const Tensor* tensor, const char* name, const char* as_gradient, bool is_gradient) {
  return {tensor, is_gradient ? as_gradient : name, is_gradient};
}

const Tensor* if_present(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

}  // namespace

void require_no_operands(size_t count) {
  if (count > 0) refuse("the call has ", count, " operands, but only post-ops take any");
}

Roles::Roles(const Call& call)
    : input(
          role(&call.input, "the input", "the input's gradient", call.pass == Pass::backward_data)),
      saved_input{if_present(call.saved_input), "the input", false},
      weights(role(if_present(call.weights), "the weight tensor", "the weights' gradient",
                   call.pass == Pass::backward_weights)),
      bias(role(if_present(call.bias), "bias", "the bias's gradient", weights.is_written)),
      output{&call.output, call.pass == Pass::forward ? "the output" : "the output's gradient",
             call.pass == Pass::forward},
      moments{if_present(call.moments), "the table of moments", true} {}

void Roles::require_writable_results() const {
  for_each([](const Role& role) {
    if (role.is_written) require_distinct_elements(*role.tensor, role.name);
  });
}

void Roles::require_real_and_alike(const Shape& shape) const {
  for_each([&](const Role& role) {
    if (role.tensor->shape == shape) return;
    refuse(role.name, " has shape ", role.tensor->shape, ", but it must have the input's shape ",
           shape);
  });
  require_writable_results();
  for_each([](const Role& role) { require_real(*role.tensor, role.name); });
}

// A tensor without data is given only for its shape, so it overlaps nothing.
void Roles::require_no_overlap() const {
  for_each([&](const Role& result) {
    if (!result.is_written) return;
    for_each([&](const Role& other) {
      if (other.tensor != result.tensor && other.tensor->data != nullptr &&
          overlap(*result.tensor, *other.tensor)) {
        refuse(result.name, " overlaps ", other.name, ", but it must not");
      }
    });
  });
}

}  // namespace tilefold::impl

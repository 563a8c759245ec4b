#include "api/calls.hpp"

#include <algorithm>

#include "api/inspect.hpp"
#include "base/thread_pool.hpp"
#include "ops/core/log.hpp"

namespace tilefold::impl::api {
namespace {

// While inspect::explain has set this, a call only says what its plan is. It is not
// thread-local, since a thread's first use of such a variable may allocate.
Explanation* wanted_explanation = nullptr;

Call to_call(const Operation& /*operation*/, const Forward& given, Data data) {
  return {.input = to_tensor(given.input, "the input", data),
          .output = to_tensor(given.output, "the output", data),
          .axis = given.axis};
}

Call to_call(const Operation& /*operation*/, const WithWeights& given, Data data) {
  return {.pass = to_pass(given.pass),
          .input = to_tensor(given.input, "the input", data),
          .output = to_tensor(given.output, "the output", data),
          .weights = to_tensor(given.weights, "the weight tensor", data),
          .bias = to_optional_tensor(given.bias, "bias", data)};
}

Call to_call(const Operation& operation, const WithGradient& given, Data data) {
  const Pass pass = to_pass(given.pass);
  if (pass == Pass::backward_weights) {
    refuse("the pass is the weights' gradient, but this operation has no weights");
  }
  if (pass == Pass::forward) {
    if (given.grad_output != nullptr) {
      refuse("the output's gradient is given, but the forward pass takes none");
    }
    return to_call(operation, Forward{given.input, given.result}, data);
  }
  if (given.grad_output == nullptr) {
    refuse("the output's gradient is missing, but the backward pass needs it");
  }
  const bool reads_input = operation.gradient_reads_input();
  Tensor saved = to_tensor(given.input, "the input", reads_input ? data : Data::unused);
  if (!reads_input) saved.data = nullptr;
  return {.pass = pass,
          .input = to_tensor(given.result, "the input's gradient", data),
          .output = to_tensor(given.grad_output, "the output's gradient", data),
          .saved_input = saved};
}

// Calls use(operation, call) with the checked arguments. It allocates nothing.
template <class Use>
void with_call(const Operation* pointer, const Tensors& tensors, const tilefold_call* options,
               Data data, const Use& use) {
  const Operation& operation = required(pointer, "the layer");
  Explanation* const explanation = wanted_explanation;
  if (explanation != nullptr) data = Data::unused;
  Call call =
      std::visit([&](const auto& given) { return to_call(operation, given, data); }, tensors);

  const tilefold_call given = call_or_default(options);
  if (given.operand_count > kMaxPostOps) {
    refuse("there are ", given.operand_count, " operands, but the limit is ", kMaxPostOps);
  }
  // The operands' room is left uninitialised, since filling it would slow every call.
  alignas(Tensor) std::array<std::byte, kMaxPostOps * sizeof(Tensor)> room;
  auto* const operands = reinterpret_cast<Tensor*>(room.data());
  for (size_t i = 0; i < given.operand_count; ++i) {
    std::construct_at(operands + i, to_tensor(given.operands + i, "an operand", data));
  }
  call.operands = {operands, given.operand_count};
  call.resources = to_resources(given);
  call.quantization = to_quantizations(given, data);

  if (explanation != nullptr) {
    *explanation = operation.explain(call);
  } else {
    use(operation, call);
  }
}

void run_and_log(const Operation& operation, const Call& call) {
  run_logged(operation, call, [&] { operation.run(call); });
}

}  // namespace

tilefold_status run(const char* subject, const Operation* operation, const Tensors& tensors,
                    const tilefold_call* call) {
  return guarded(subject, [&] { with_call(operation, tensors, call, Data::needed, run_and_log); });
}

tilefold_status prepare(const char* subject, const Operation* operation, const Tensors& tensors,
                        const tilefold_call* call) {
  return guarded(subject, [&] {
    with_call(operation, tensors, call, Data::unused, std::mem_fn(&Operation::prepare));
    if (call == nullptr || call->executor == nullptr)
      start_default_workers(default_executor().workers);
  });
}

tilefold_status measure_scratch(const char* subject, const Operation* operation,
                                const Tensors& tensors, const tilefold_call* call, size_t* bytes) {
  return guarded(subject, [&] {
    with_call(operation, tensors, call, Data::unused,
              [&](const Operation& checked, const Call& its) {
                required(bytes, "bytes") = checked.scratch_bytes(its);
              });
  });
}

tilefold_status write_output_shape(const char* subject, const Operation* operation, int32_t rank,
                                   const int64_t* input_shape, int64_t* output_shape) {
  return guarded(subject, [&] {
    const Shape input = to_shape(rank, &required(input_shape, "input_shape"), "the input");
    const Shape output = required(operation, "the layer").output_shape(input);
    std::copy_n(output.extents.begin(), rank, &required(output_shape, "output_shape"));
  });
}

}  // namespace tilefold::impl::api

tilefold::inspect::Explanation tilefold::inspect::explain(const std::function<void()>& call) {
  Explanation explanation;
  impl::api::wanted_explanation = &explanation;
  try {
    call();
  } catch (...) {
    impl::api::wanted_explanation = nullptr;
    throw;
  }
  impl::api::wanted_explanation = nullptr;
  return explanation;
}

#include "api/calls.hpp"

#include <algorithm>
#include <chrono>

#include "api/inspect.hpp"
#include "base/environment.hpp"
#include "base/os.hpp"
#include "base/thread_pool.hpp"

namespace tilefold::impl::api {
namespace {

// While inspect::explain has set this, a call only says what its plan is. It is not
// thread-local, since a thread's first use of such a variable may allocate.
Explanation* wanted_explanation = nullptr;

Call to_call(const Forward& given, Data data) {
  return {.input = to_tensor(given.input, "the input", data),
          .output = to_tensor(given.output, "the output", data),
          .axis = given.axis};
}

Call to_call(const WithWeights& given, Data data) {
  return {.pass = to_pass(given.pass),
          .input = to_tensor(given.input, "the input", data),
          .output = to_tensor(given.output, "the output", data),
          .weights = to_tensor(given.weights, "the weight tensor", data),
          .bias = to_optional_tensor(given.bias, "bias", data)};
}

Call to_call(const WithGradient& given, Data data) {
  const Pass pass = to_pass(given.pass);
  if (pass == Pass::backward_weights) {
    refuse("the pass is the weights' gradient, but this operation has no weights");
  }
  if (pass == Pass::forward) {
    if (given.grad_output != nullptr) {
      refuse("the output's gradient is given, but the forward pass takes none");
    }
    return to_call(Forward{given.input, given.result}, data);
  }
  if (given.grad_output == nullptr) {
    refuse("the output's gradient is missing, but the backward pass needs it");
  }
  Tensor saved =
      to_tensor(given.input, "the input", given.gradient_reads_input ? data : Data::unused);
  if (!given.gradient_reads_input) saved.data = nullptr;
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
  Call call = std::visit([&](const auto& given) { return to_call(given, data); }, tensors);

  const tilefold_call given = call_or_default(options);
  if (given.operand_count > kMaxPostOps) {
    refuse("there are ", given.operand_count, " operands, but the limit is ", kMaxPostOps);
  }
  alignas(Tensor) std::array<std::byte, kMaxPostOps * sizeof(Tensor)>
      // The operands' room is left uninitialised, since filling it would slow every call.
      room;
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

// The log's line goes out in one write, so that the lines of different threads do not mix.
void run_and_log(const Operation& operation, const Call& call) {
  if (!environment().verbose) return operation.run(call);
  const auto start = std::chrono::steady_clock::now();
  operation.run(call);
  const std::chrono::duration<float, std::milli> time = std::chrono::steady_clock::now() - start;
  try {
    const std::string line =
        concat("tilefold_verbose: --threads=", call.resources.executor.workers, " ",
               operation.command_line(call), " # ", time.count(), " ms\n");
    os::write_log(line);
  } catch (const std::bad_alloc&) {  // The result is written, so the call must not fail now.
  }
}

}  // namespace

void run(const Operation* operation, const Tensors& tensors, const tilefold_call* call) {
  with_call(operation, tensors, call, Data::needed, run_and_log);
}

void prepare(const Operation* operation, const Tensors& tensors, const tilefold_call* call) {
  with_call(operation, tensors, call, Data::unused, std::mem_fn(&Operation::prepare));
  if (call == nullptr || call->executor == nullptr)
    start_default_workers(default_executor().workers);
}

void measure_scratch(const Operation* operation, const Tensors& tensors, const tilefold_call* call,
                     size_t* bytes) {
  with_call(operation, tensors, call, Data::unused, [&](const Operation& checked, const Call& its) {
    required(bytes, "bytes") = checked.scratch_bytes(its);
  });
}

void write_output_shape(const Operation* operation, int32_t rank, const int64_t* input_shape,
                        int64_t* output_shape) {
  const Shape input = to_shape(rank, &required(input_shape, "input_shape"), "the input");
  const Shape output = required(operation, "the layer").output_shape(input);
  std::copy_n(output.extents.begin(), rank, &required(output_shape, "output_shape"));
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

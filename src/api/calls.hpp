// The steps that the C functions of all operations share: checking a call's arguments, and then
// running it, preparing it or measuring its scratch. Each is a C function's whole body, and
// `subject` starts its error messages.
#pragma once

#include <variant>

#include "api/arguments.hpp"
#include "api/status.hpp"
#include "ops/core/operation.hpp"

namespace tilefold::impl::api {

// A C function takes its tensors in one of these three forms.
struct Forward {
  const tilefold_tensor* input;
  const tilefold_tensor* output;
  int32_t axis = 0;
};

struct WithWeights {
  int32_t pass;
  const tilefold_tensor* input;
  const tilefold_tensor* weights;
  const tilefold_tensor* bias;
  const tilefold_tensor* output;
};

struct WithGradient {
  int32_t pass;
  const tilefold_tensor* input;
  const tilefold_tensor* grad_output;
  const tilefold_tensor* result;
};

using Tensors = std::variant<Forward, WithWeights, WithGradient>;

// Runs a call. With TILEFOLD_VERBOSE, it also writes a line to the log.
tilefold_status run(const char* subject, const Operation* operation, const Tensors& tensors,
                    const tilefold_call* call);

tilefold_status prepare(const char* subject, const Operation* operation, const Tensors& tensors,
                        const tilefold_call* call);
tilefold_status measure_scratch(const char* subject, const Operation* operation,
                                const Tensors& tensors, const tilefold_call* call, size_t* bytes);
tilefold_status write_output_shape(const char* subject, const Operation* operation, int32_t rank,
                                   const int64_t* input_shape, int64_t* output_shape);

// Stores the layer that make() gives in *place. It checks `place` first, so that no layer can leak.
template <class Layer, class Make>
tilefold_status create(const char* subject, Layer** place, const Make& make) {
  return guarded(subject, [&] {
    Layer*& result = required(place, "the place for the layer");
    result = make();
  });
}

// Runs an operation that has no options, and so has one object for the whole process.
template <class AnyOperation>
tilefold_status run_the_only(const char* subject, const Tensors& tensors,
                             const tilefold_call* call) {
  const Operation* operation = nullptr;
  const tilefold_status status = guarded(subject, [&] {
    const Cpu& cpu = host_cpu();
    operation = &made_once([&] { return AnyOperation(cpu); });
  });
  return status == TILEFOLD_OK ? run(subject, operation, tensors, call) : status;
}

}  // namespace tilefold::impl::api

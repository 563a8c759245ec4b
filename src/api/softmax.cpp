// This file defines the C function for softmax.
#include "ops/softmax/softmax.hpp"

#include "api/calls.hpp"

using namespace tilefold::impl;

tilefold_status tilefold_softmax(const tilefold_tensor* input, const tilefold_tensor* output,
                                 int32_t axis, const tilefold_call* call) {
  return api::run_the_only<softmax::Softmax>("softmax", api::Forward{input, output, axis}, call);
}

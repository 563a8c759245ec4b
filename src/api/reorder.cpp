// This file defines the C function for reorder.
#include "ops/reorder/reorder.hpp"

#include "api/calls.hpp"

using namespace tilefold::impl;

tilefold_status tilefold_reorder(const tilefold_tensor* input, const tilefold_tensor* output,
                                 int32_t axis, const tilefold_call* call) {
  return api::run_the_only<reorder::Reorderer>("reorder", api::Forward{input, output, axis}, call);
}

// Softmax in the C ABI.
#include "ops/softmax/softmax.hpp"

#include "api/calls.hpp"

using namespace tilefold::impl;
using api::guarded;

tilefold_status tilefold_softmax(const tilefold_tensor* input, const tilefold_tensor* output,
                                 int32_t axis, const tilefold_call* call) {
  return guarded("softmax", [&] {
    api::run(api::the_only<softmax::Softmax>(), api::Forward{input, output, axis}, call);
  });
}

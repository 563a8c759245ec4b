// Reorder in the C ABI.
#include "ops/reorder/reorder.hpp"

#include "api/arguments.hpp"
#include "api/status.hpp"

tilefold_status tilefold_reorder(const tilefold_tensor* input, const tilefold_tensor* output,
                                 int32_t axis, const tilefold_call* call) {
  using namespace tilefold::impl;
  return api::guarded("reorder", [&] {
    reorder::Call checked{api::to_tensor(input, "the input", api::Data::needed),
                          api::to_tensor(output, "the output", api::Data::needed), axis};
    checked.resources = api::to_resources(call, &checked.quantization);
    const Target& target = host_cpu().target;
    api::run_and_log(made_once([&] { return reorder::Reorderer(target); }), checked);
  });
}

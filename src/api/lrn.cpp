// This file defines the C functions for local response normalisation, and converts their options.
#include "api/calls.hpp"
#include "api/settings.hpp"
#include "ops/lrn/layer.hpp"

struct tilefold_lrn final : tilefold::impl::lrn::Layer {
  using Layer::Layer;
};

namespace tilefold::impl::api {

static_assert(TILEFOLD_LRN_WITHIN_CHANNEL == int(lrn::Region::within_channel) &&
              TILEFOLD_LRN_ONNX == int(lrn::Convention::onnx) &&
              TILEFOLD_LRN_ONEDNN == int(lrn::Convention::onednn));
static_assert(offsetof(tilefold_lrn_options, convention) + sizeof(int64_t) ==
              sizeof(tilefold_lrn_options));

lrn::Settings to_lrn_settings(const tilefold_lrn_options* pointer) {
  const tilefold_lrn_options& options = sized(pointer, "the options struct");
  if (options.region != TILEFOLD_LRN_ACROSS_CHANNELS &&
      options.region != TILEFOLD_LRN_WITHIN_CHANNEL) {
    refuse("region is ", options.region,
           ", but it must be TILEFOLD_LRN_ACROSS_CHANNELS or TILEFOLD_LRN_WITHIN_CHANNEL");
  }
  if (options.convention < TILEFOLD_LRN_PYTORCH || options.convention > TILEFOLD_LRN_ONEDNN) {
    refuse("convention is ", options.convention,
           ", but it must be TILEFOLD_LRN_PYTORCH, TILEFOLD_LRN_ONNX or TILEFOLD_LRN_ONEDNN");
  }
  return {.window = options.window,
          .alpha = options.alpha,
          .beta = options.beta,
          .k = options.k,
          .region = static_cast<lrn::Region>(options.region),
          .convention = static_cast<lrn::Convention>(options.convention)};
}

}  // namespace tilefold::impl::api

using namespace tilefold::impl;

tilefold_status tilefold_lrn_create(const tilefold_lrn_options* options, tilefold_lrn** lrn) {
  return api::create("lrn", lrn,
                     [&] { return new tilefold_lrn(api::to_lrn_settings(options), host_cpu()); });
}

void tilefold_lrn_destroy(tilefold_lrn* lrn) { delete lrn; }

tilefold_status tilefold_lrn_run(const tilefold_lrn* lrn, int32_t pass,
                                 const tilefold_tensor* input, const tilefold_tensor* grad_output,
                                 const tilefold_tensor* result, const tilefold_call* call) {
  return api::run("lrn", lrn, api::WithGradient{pass, input, grad_output, result}, call);
}

tilefold_status tilefold_lrn_prepare(const tilefold_lrn* lrn, int32_t pass,
                                     const tilefold_tensor* input,
                                     const tilefold_tensor* grad_output,
                                     const tilefold_tensor* result, const tilefold_call* call) {
  return api::prepare("lrn", lrn, api::WithGradient{pass, input, grad_output, result}, call);
}

tilefold_status tilefold_lrn_scratch_bytes(const tilefold_lrn* lrn, int32_t pass,
                                           const tilefold_tensor* input,
                                           const tilefold_tensor* grad_output,
                                           const tilefold_tensor* result, const tilefold_call* call,
                                           size_t* bytes) {
  return api::measure_scratch("lrn", lrn, api::WithGradient{pass, input, grad_output, result}, call,
                              bytes);
}

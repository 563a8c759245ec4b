// Local response normalisation in the C ABI, and its explanation.
#include "api/arguments.hpp"
#include "api/inspect.hpp"
#include "api/status.hpp"
#include "ops/lrn/layer.hpp"

struct tilefold_lrn : tilefold::impl::lrn::Layer {
  using Layer::Layer;
};

namespace tilefold::impl::api {
namespace {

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

lrn::Call to_lrn_call(int32_t pass, const tilefold_tensor* input,
                      const tilefold_tensor* grad_output, const tilefold_tensor* result,
                      const tilefold_call* call, Data data) {
  return {to_pass(pass), to_tensor(input, "the input", data),
          to_optional_tensor(grad_output, "the output's gradient", data),
          to_tensor(result, "the result", data), to_resources(call)};
}

}  // namespace
}  // namespace tilefold::impl::api

tilefold_status tilefold_lrn_create(const tilefold_lrn_options* options, tilefold_lrn** lrn) {
  using namespace tilefold::impl::api;
  return guarded("lrn", [&] {
    tilefold_lrn*& result = required(lrn, "the place for the layer");
    result = new tilefold_lrn(to_lrn_settings(options), tilefold::impl::host_cpu().target);
  });
}

void tilefold_lrn_destroy(tilefold_lrn* lrn) { delete lrn; }

tilefold_status tilefold_lrn_run(const tilefold_lrn* lrn, int32_t pass,
                                 const tilefold_tensor* input, const tilefold_tensor* grad_output,
                                 const tilefold_tensor* result, const tilefold_call* call) {
  using namespace tilefold::impl::api;
  return guarded("lrn", [&] {
    const tilefold_lrn& layer = required(lrn, "the layer");
    run_and_log(layer, to_lrn_call(pass, input, grad_output, result, call, Data::needed),
                layer.settings());
  });
}

tilefold_status tilefold_lrn_prepare(const tilefold_lrn* lrn, int32_t pass,
                                     const tilefold_tensor* input,
                                     const tilefold_tensor* grad_output,
                                     const tilefold_tensor* result, const tilefold_call* call) {
  using namespace tilefold::impl::api;
  return guarded("lrn", [&] {
    required(lrn, "the layer")
        .prepare(to_lrn_call(pass, input, grad_output, result, call, Data::unused));
    start_workers(call);
  });
}

tilefold_status tilefold_lrn_scratch_bytes(const tilefold_lrn* lrn, int32_t pass,
                                           const tilefold_tensor* input,
                                           const tilefold_tensor* grad_output,
                                           const tilefold_tensor* result, const tilefold_call* call,
                                           size_t* bytes) {
  using namespace tilefold::impl::api;
  return guarded("lrn", [&] {
    required(bytes, "bytes") =
        required(lrn, "the layer")
            .scratch_bytes(to_lrn_call(pass, input, grad_output, result, call, Data::unused));
  });
}

namespace tilefold::inspect {

Explanation explain(const tilefold_lrn* lrn, int32_t pass, const tilefold_tensor* input,
                    const tilefold_tensor* grad_output, const tilefold_tensor* result,
                    const tilefold_call* call) {
  using namespace impl::api;
  const tilefold_lrn& layer = required(lrn, "the layer");
  const impl::lrn::Call checked = to_lrn_call(pass, input, grad_output, result, call, Data::unused);
  const auto [name, details, reason] = layer.describe(checked);
  return {.plan = {name, details},
          .rivals = {},
          .reason = reason,
          .scratch_bytes = static_cast<size_t>(layer.scratch_bytes(checked))};
}

}  // namespace tilefold::inspect

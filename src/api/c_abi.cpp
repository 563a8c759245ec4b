#include "api/arguments.hpp"
#include "api/status.hpp"
#include "base/thread_pool.hpp"
#include "tilefold/tilefold.h"

using namespace tilefold::impl;
using api::CallArguments;
using api::Data;
using api::guarded;
using api::required;

const char* tilefold_version() { return TILEFOLD_VERSION; }

tilefold_status tilefold_get_isa(const char** name) {
  return guarded("get_isa", [&] { required(name, "name") = isa_name(host_cpu().target.isa); });
}

tilefold_status tilefold_set_num_threads(int32_t count) {
  return guarded("set_num_threads", [&] { set_default_workers(count); });
}

int32_t tilefold_get_num_threads() {
  int32_t count = 1;
  guarded("get_num_threads", [&] { count = default_executor().workers; });
  return count;
}

size_t tilefold_set_cache_limit(size_t bytes) { return set_cache_limit(bytes); }

tilefold_status tilefold_conv_create(const tilefold_tensor* weights, const tilefold_tensor* bias,
                                     const tilefold_conv_options* options, tilefold_conv** conv) {
  return guarded("conv", [&] {
    tilefold_conv*& result = required(conv, "the place for the layer");
    const Tensor weight_view = api::to_tensor(weights, "the weight tensor", Data::needed);
    const std::optional<Tensor> bias_view = api::to_optional_tensor(bias, "bias", Data::needed);
    result = new tilefold_conv({weight_view, bias_view, api::to_settings(options)}, host_cpu());
  });
}

void tilefold_conv_destroy(tilefold_conv* conv) { delete conv; }

tilefold_status tilefold_conv_output_shape(const tilefold_conv* conv, int32_t rank,
                                           const int64_t* input_shape, int64_t* output_shape) {
  return api::write_output_shape("conv", conv, rank, input_shape, output_shape);
}

tilefold_status tilefold_conv_run(const tilefold_conv* conv, const tilefold_tensor* input,
                                  const tilefold_tensor* output, const tilefold_call* call) {
  return guarded("conv", [&] {
    const tilefold_conv& layer = required(conv, "the layer");
    api::run_and_log(layer, CallArguments(input, output, call, Data::needed).call(), layer.recipe);
  });
}

tilefold_status tilefold_conv_prepare(const tilefold_conv* conv, const tilefold_tensor* input,
                                      const tilefold_tensor* output, const tilefold_call* call) {
  return guarded("conv", [&] {
    const CallArguments arguments(input, output, call, Data::unused);
    required(conv, "the layer").prepare(arguments.call());
    api::start_workers(call);
  });
}

tilefold_status tilefold_conv_scratch_bytes(const tilefold_conv* conv, const tilefold_tensor* input,
                                            const tilefold_tensor* output,
                                            const tilefold_call* call, size_t* bytes) {
  return guarded("conv", [&] {
    const CallArguments arguments(input, output, call, Data::unused);
    required(bytes, "bytes") = required(conv, "the layer").scratch_bytes(arguments.call());
  });
}

tilefold_status tilefold_conv_set_weights(tilefold_conv* conv, const tilefold_tensor* weights,
                                          const tilefold_tensor* bias, const tilefold_call* call) {
  return guarded("conv", [&] {
    required(conv, "the layer")
        .set_weights(api::to_tensor(weights, "the weight tensor", Data::needed),
                     api::to_optional_tensor(bias, "bias", Data::needed), api::to_resources(call));
  });
}

tilefold_status tilefold_training_conv_create(int32_t rank, const int64_t* weight_shape,
                                              const tilefold_conv_options* options,
                                              tilefold_training_conv** conv) {
  return guarded("conv", [&] {
    tilefold_training_conv*& result = required(conv, "the place for the layer");
    const Shape weights =
        api::to_shape(rank, &required(weight_shape, "weight_shape"), "the weight tensor");
    result = new tilefold_training_conv(weights, api::to_settings(options), host_cpu());
  });
}

void tilefold_training_conv_destroy(tilefold_training_conv* conv) { delete conv; }

tilefold_status tilefold_training_conv_output_shape(const tilefold_training_conv* conv,
                                                    int32_t rank, const int64_t* input_shape,
                                                    int64_t* output_shape) {
  return api::write_output_shape("conv", conv, rank, input_shape, output_shape);
}

tilefold_status tilefold_training_conv_run(const tilefold_training_conv* conv, int32_t pass,
                                           const tilefold_tensor* input,
                                           const tilefold_tensor* weights,
                                           const tilefold_tensor* bias,
                                           const tilefold_tensor* output,
                                           const tilefold_call* call) {
  return guarded("conv", [&] {
    const tilefold_training_conv& layer = required(conv, "the layer");
    api::run_and_log(layer,
                     api::to_training_call(pass, input, weights, bias, output, call, Data::needed),
                     layer.geometry().settings());
  });
}

tilefold_status tilefold_training_conv_prepare(const tilefold_training_conv* conv, int32_t pass,
                                               const tilefold_tensor* input,
                                               const tilefold_tensor* weights,
                                               const tilefold_tensor* bias,
                                               const tilefold_tensor* output,
                                               const tilefold_call* call) {
  return guarded("conv", [&] {
    required(conv, "the layer")
        .prepare(api::to_training_call(pass, input, weights, bias, output, call, Data::unused));
    api::start_workers(call);
  });
}

tilefold_status tilefold_training_conv_scratch_bytes(const tilefold_training_conv* conv,
                                                     int32_t pass, const tilefold_tensor* input,
                                                     const tilefold_tensor* weights,
                                                     const tilefold_tensor* bias,
                                                     const tilefold_tensor* output,
                                                     const tilefold_call* call, size_t* bytes) {
  return guarded("conv", [&] {
    required(bytes, "bytes") = required(conv, "the layer")
                                   .scratch_bytes(api::to_training_call(
                                       pass, input, weights, bias, output, call, Data::unused));
  });
}

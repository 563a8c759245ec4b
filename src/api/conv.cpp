// This file defines the C functions for convolution, in inference and in training, and converts
// their options.
#include "api/calls.hpp"
#include "api/settings.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/training.hpp"

struct tilefold_conv final : tilefold::impl::conv::Layer {
  using Layer::Layer;
};

struct tilefold_training_conv final : tilefold::impl::conv::TrainingLayer {
  using TrainingLayer::TrainingLayer;
};

namespace tilefold::impl::api {

static_assert(TILEFOLD_ALGORITHM_WINOGRAD == int(conv::Algorithm::winograd));
static_assert(std::has_unique_object_representations_v<tilefold_conv_options>);

conv::Settings to_conv_settings(const tilefold_conv_options* pointer) {
  conv::Settings settings;
  if (pointer == nullptr) return settings;
  const tilefold_conv_options& options = sized(pointer, "the options struct");
  if (options.padding_mode != TILEFOLD_PADDING_EXPLICIT &&
      options.padding_mode != TILEFOLD_PADDING_SAME) {
    refuse("padding_mode is ", options.padding_mode, ", but it must be a TILEFOLD_PADDING_ value");
  }
  if (options.algorithm < TILEFOLD_ALGORITHM_AUTO ||
      options.algorithm > TILEFOLD_ALGORITHM_WINOGRAD) {
    refuse("algorithm is ", options.algorithm, ", but it must be a TILEFOLD_ALGORITHM_ value");
  }
  settings.stride = std::to_array(options.stride);
  settings.dilation = std::to_array(options.dilation);
  settings.padding_before = std::to_array(options.padding_before);
  settings.padding_after = std::to_array(options.padding_after);
  settings.same_padding = options.padding_mode == TILEFOLD_PADDING_SAME;
  settings.output_padding = std::to_array(options.output_padding);
  settings.transposed = to_flag(options.transposed, "transposed");
  settings.groups = options.groups;
  settings.algorithm = static_cast<conv::Algorithm>(options.algorithm);
  settings.max_packed_bytes =
      static_cast<int64_t>(std::min<size_t>(options.max_packed_bytes, settings.max_packed_bytes));
  settings.post_ops = to_post_ops(options.post_ops, options.post_op_count);
  return settings;
}

}  // namespace tilefold::impl::api

using namespace tilefold::impl;

tilefold_status tilefold_conv_create(const tilefold_tensor* weights, const tilefold_tensor* bias,
                                     const tilefold_conv_options* options, tilefold_conv** conv) {
  return api::create("conv", conv, [&] {
    return new tilefold_conv{api::to_tensor(weights, "the weight tensor", api::Data::needed),
                             api::to_optional_tensor(bias, "bias", api::Data::needed),
                             api::to_conv_settings(options), host_cpu()};
  });
}

void tilefold_conv_destroy(tilefold_conv* conv) { delete conv; }

tilefold_status tilefold_conv_output_shape(const tilefold_conv* conv, int32_t rank,
                                           const int64_t* input_shape, int64_t* output_shape) {
  return api::write_output_shape("conv", conv, rank, input_shape, output_shape);
}

tilefold_status tilefold_conv_run(const tilefold_conv* conv, const tilefold_tensor* input,
                                  const tilefold_tensor* output, const tilefold_call* call) {
  return api::run("conv", conv, api::Forward{input, output}, call);
}

tilefold_status tilefold_conv_prepare(const tilefold_conv* conv, const tilefold_tensor* input,
                                      const tilefold_tensor* output, const tilefold_call* call) {
  return api::prepare("conv", conv, api::Forward{input, output}, call);
}

tilefold_status tilefold_conv_scratch_bytes(const tilefold_conv* conv, const tilefold_tensor* input,
                                            const tilefold_tensor* output,
                                            const tilefold_call* call, size_t* bytes) {
  return api::measure_scratch("conv", conv, api::Forward{input, output}, call, bytes);
}

tilefold_status tilefold_conv_set_weights(tilefold_conv* conv, const tilefold_tensor* weights,
                                          const tilefold_tensor* bias, const tilefold_call* call) {
  return api::guarded("conv", [&] {
    tilefold_conv& layer = api::required(conv, "the layer");
    const tilefold_call given = api::call_or_default(call);
    require_no_operands(given.operand_count);
    api::to_quantizations(given, api::Data::unused).require_none();
    layer.set_weights(api::to_tensor(weights, "the weight tensor", api::Data::needed),
                      api::to_optional_tensor(bias, "bias", api::Data::needed),
                      api::to_resources(given));
  });
}

tilefold_status tilefold_training_conv_create(int32_t rank, const int64_t* weight_shape,
                                              const tilefold_conv_options* options,
                                              tilefold_training_conv** conv) {
  return api::create("conv", conv, [&] {
    const Shape weights =
        api::to_shape(rank, &api::required(weight_shape, "weight_shape"), "the weight tensor");
    return new tilefold_training_conv(weights, api::to_conv_settings(options), host_cpu());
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
  return api::run("conv", conv, api::WithWeights{pass, input, weights, bias, output}, call);
}

tilefold_status tilefold_training_conv_prepare(const tilefold_training_conv* conv, int32_t pass,
                                               const tilefold_tensor* input,
                                               const tilefold_tensor* weights,
                                               const tilefold_tensor* bias,
                                               const tilefold_tensor* output,
                                               const tilefold_call* call) {
  return api::prepare("conv", conv, api::WithWeights{pass, input, weights, bias, output}, call);
}

tilefold_status tilefold_training_conv_scratch_bytes(const tilefold_training_conv* conv,
                                                     int32_t pass, const tilefold_tensor* input,
                                                     const tilefold_tensor* weights,
                                                     const tilefold_tensor* bias,
                                                     const tilefold_tensor* output,
                                                     const tilefold_call* call, size_t* bytes) {
  return api::measure_scratch("conv", conv, api::WithWeights{pass, input, weights, bias, output},
                              call, bytes);
}

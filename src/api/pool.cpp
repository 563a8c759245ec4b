// This file defines the C functions for pooling, and converts their options.
#include "api/calls.hpp"
#include "api/settings.hpp"
#include "ops/pool/layer.hpp"

struct tilefold_pool final : tilefold::impl::pool::Layer {
  using Layer::Layer;
};

namespace tilefold::impl::api {

static_assert(TILEFOLD_POOL_AVERAGE_WITH_PADDING == int(pool::Kind::average_with_padding) &&
              TILEFOLD_WHOLE_AXIS == pool::kWholeAxis);
static_assert(std::has_unique_object_representations_v<tilefold_pool_options>);

pool::Settings to_pool_settings(const tilefold_pool_options& options) {
  if (options.kind < TILEFOLD_POOL_MAX || options.kind > TILEFOLD_POOL_AVERAGE_WITH_PADDING) {
    refuse("kind is ", options.kind,
           ", but it must be TILEFOLD_POOL_MAX, _AVERAGE or _AVERAGE_WITH_PADDING");
  }
  return {.kind = static_cast<pool::Kind>(options.kind),
          .window = std::to_array(options.window),
          .stride = std::to_array(options.stride),
          .dilation = std::to_array(options.dilation),
          .padding_before = std::to_array(options.padding_before),
          .padding_after = std::to_array(options.padding_after),
          .spatial_rank = options.spatial_rank,
          .ceil_mode = to_flag(options.ceil_mode, "ceil_mode")};
}

}  // namespace tilefold::impl::api

using namespace tilefold::impl;

tilefold_status tilefold_pool_create(const tilefold_pool_options* options, tilefold_pool** pool) {
  return api::create("pool", pool, [&] {
    const tilefold_pool_options& given = api::sized(options, "the options struct");
    return new tilefold_pool{api::to_pool_settings(given),
                             api::to_post_ops(given.post_ops, given.post_op_count), host_cpu()};
  });
}

void tilefold_pool_destroy(tilefold_pool* pool) { delete pool; }

tilefold_status tilefold_pool_output_shape(const tilefold_pool* pool, int32_t rank,
                                           const int64_t* input_shape, int64_t* output_shape) {
  return api::write_output_shape("pool", pool, rank, input_shape, output_shape);
}

tilefold_status tilefold_pool_run(const tilefold_pool* pool, int32_t pass,
                                  const tilefold_tensor* input, const tilefold_tensor* grad_output,
                                  const tilefold_tensor* result, const tilefold_call* call) {
  return api::run("pool", pool, api::WithGradient{pass, input, grad_output, result}, call);
}

tilefold_status tilefold_pool_prepare(const tilefold_pool* pool, int32_t pass,
                                      const tilefold_tensor* input,
                                      const tilefold_tensor* grad_output,
                                      const tilefold_tensor* result, const tilefold_call* call) {
  return api::prepare("pool", pool, api::WithGradient{pass, input, grad_output, result}, call);
}

tilefold_status tilefold_pool_scratch_bytes(const tilefold_pool* pool, int32_t pass,
                                            const tilefold_tensor* input,
                                            const tilefold_tensor* grad_output,
                                            const tilefold_tensor* result,
                                            const tilefold_call* call, size_t* bytes) {
  return api::measure_scratch("pool", pool, api::WithGradient{pass, input, grad_output, result},
                              call, bytes);
}

// Pooling in the C ABI, and its explanation.
#include "api/arguments.hpp"
#include "api/inspect.hpp"
#include "api/status.hpp"
#include "ops/pool/layer.hpp"

struct tilefold_pool : tilefold::impl::pool::Layer {
  tilefold_pool(tilefold::impl::api::PoolRecipe given, const tilefold::impl::Cpu& cpu)
      : Layer(given.settings, given.post_ops, cpu), recipe(std::move(given)) {}

  tilefold::impl::api::PoolRecipe recipe;
};

namespace tilefold::impl::api {
namespace {

static_assert(TILEFOLD_POOL_AVERAGE_WITH_PADDING == int(pool::Kind::average_with_padding) &&
              TILEFOLD_WHOLE_AXIS == pool::kWholeAxis);
static_assert(std::has_unique_object_representations_v<tilefold_pool_options>);

pool::Settings to_pool_settings(const tilefold_pool_options& options) {
  if (options.kind < TILEFOLD_POOL_MAX || options.kind > TILEFOLD_POOL_AVERAGE_WITH_PADDING) {
    refuse("kind is ", options.kind,
           ", but it must be TILEFOLD_POOL_MAX, _AVERAGE or _AVERAGE_WITH_PADDING");
  }
  if (options.ceil_mode != 0 && options.ceil_mode != 1) {
    refuse("ceil_mode is ", options.ceil_mode, ", but it must be 0 or 1");
  }
  return {.kind = static_cast<pool::Kind>(options.kind),
          .window = std::to_array(options.window),
          .stride = std::to_array(options.stride),
          .dilation = std::to_array(options.dilation),
          .padding_before = std::to_array(options.padding_before),
          .padding_after = std::to_array(options.padding_after),
          .spatial_rank = options.spatial_rank,
          .ceil_mode = options.ceil_mode == 1};
}

// The arguments that several of the C functions share.
struct PoolRequest {
  const tilefold_pool* pool;
  int32_t pass;
  const tilefold_tensor* input;
  const tilefold_tensor* grad_output;
  const tilefold_tensor* result;
  const tilefold_call* call;

  // Gives use(layer, call).
  template <class Use>
  auto checked(Data data, const Use& use) const {
    const tilefold_pool& layer = required(pool, "the layer");
    const Pass known = to_pass(pass);
    const auto gradient = to_optional_tensor(grad_output, "the output's gradient", data);
    if (known != Pass::forward) {
      return use(layer, pool::Call{known,
                                   to_tensor(input, "the input",
                                             layer.reads_input(known) ? data : Data::unused),
                                   gradient,
                                   to_tensor(result, "the input's gradient", data),
                                   {},
                                   to_resources(call)});
    }
    const CallArguments arguments(input, result, call, data);
    const conv::Call& given = arguments.call();
    given.quantization.require_none();
    return use(layer, pool::Call{known, given.input, gradient, given.output, given.operands,
                                 given.resources});
  }
};

inspect::Explanation explain_pool(const pool::Layer& layer, const pool::Call& call) {
  const auto found = layer.driver(call, Keep::while_recent);
  const std::optional<pool::Driver>& driver = *found;
  if (!driver) return {.plan = {"nothing", ""}, .rivals = {}, .reason = "The tensors are empty."};
  const pool::Point& block = driver->blocking().block;
  const char* const method =
      call.pass == Pass::forward ? "Each lane folds one channel's windows."
      : layer.reads_input(call.pass)
          ? "The maxima are found again, and each input gathers the gradients of those it holds."
          : "Each input gathers its share of the gradients of the windows that hold it.";
  return {.plan = {concat(call.pass == Pass::forward ? "fold" : "gather",
                          driver->stages() ? " staged" : ""),
                   concat("blocks of ", block[pool::kDepth], "x", block[pool::kHeight], "x",
                          block[pool::kWidth], " results by ", driver->blocking().panels.size,
                          " channels")},
          .rivals = {},
          .reason = concat(
              method, driver->stages() ? " Channels that lie apart pass through scratch." : ""),
          .scratch_bytes = static_cast<size_t>(driver->workspace().bytes())};
}

}  // namespace
}  // namespace tilefold::impl::api

tilefold_status tilefold_pool_create(const tilefold_pool_options* options, tilefold_pool** pool) {
  using namespace tilefold::impl::api;
  return guarded("pool", [&] {
    tilefold_pool*& result = required(pool, "the place for the layer");
    const tilefold_pool_options& given = sized(options, "the options struct");
    result = new tilefold_pool(
        {to_pool_settings(given), to_post_ops(given.post_ops, given.post_op_count)},
        tilefold::impl::host_cpu());
  });
}

void tilefold_pool_destroy(tilefold_pool* pool) { delete pool; }

tilefold_status tilefold_pool_output_shape(const tilefold_pool* pool, int32_t rank,
                                           const int64_t* input_shape, int64_t* output_shape) {
  return tilefold::impl::api::write_output_shape("pool", pool, rank, input_shape, output_shape);
}

tilefold_status tilefold_pool_run(const tilefold_pool* pool, int32_t pass,
                                  const tilefold_tensor* input, const tilefold_tensor* grad_output,
                                  const tilefold_tensor* result, const tilefold_call* call) {
  using namespace tilefold::impl::api;
  return guarded("pool", [&] {
    PoolRequest{pool, pass, input, grad_output, result, call}.checked(
        Data::needed, [](const tilefold_pool& layer, const auto& checked) {
          run_and_log(layer, checked, layer.recipe);
        });
  });
}

tilefold_status tilefold_pool_prepare(const tilefold_pool* pool, int32_t pass,
                                      const tilefold_tensor* input,
                                      const tilefold_tensor* grad_output,
                                      const tilefold_tensor* result, const tilefold_call* call) {
  using namespace tilefold::impl::api;
  return guarded("pool", [&] {
    PoolRequest{pool, pass, input, grad_output, result, call}.checked(
        Data::unused, std::mem_fn(&tilefold_pool::prepare));
    start_workers(call);
  });
}

tilefold_status tilefold_pool_scratch_bytes(const tilefold_pool* pool, int32_t pass,
                                            const tilefold_tensor* input,
                                            const tilefold_tensor* grad_output,
                                            const tilefold_tensor* result,
                                            const tilefold_call* call, size_t* bytes) {
  using namespace tilefold::impl::api;
  return guarded("pool", [&] {
    required(bytes, "bytes") = PoolRequest{pool, pass, input, grad_output, result, call}.checked(
        Data::unused, std::mem_fn(&tilefold_pool::scratch_bytes));
  });
}

namespace tilefold::inspect {

Explanation explain(const tilefold_pool* pool, int32_t pass, const tilefold_tensor* input,
                    const tilefold_tensor* grad_output, const tilefold_tensor* result,
                    const tilefold_call* call) {
  using namespace impl::api;
  return PoolRequest{pool, pass, input, grad_output, result, call}.checked(Data::unused,
                                                                           explain_pool);
}

}  // namespace tilefold::inspect

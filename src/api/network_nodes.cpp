// This file defines the C functions that build a network's graph, and converts their options.
#include "api/arguments.hpp"
#include "api/network.hpp"
#include "api/settings.hpp"
#include "api/status.hpp"
#include "network/graph/building.hpp"

namespace tilefold::impl::api {
namespace {

using network::Graph;

static_assert(TILEFOLD_NORM_RMS == int(network::NormKind::rms) &&
              TILEFOLD_PAD_REPLICATE == int(network::node::Pad::Mode::replicate) &&
              TILEFOLD_SIZE_MAX == int(network::node::Arithmetic::Kind::max) &&
              TILEFOLD_RESIZE_NEAREST_HALF_UP == int(resize::Mode::nearest_half_up) &&
              TILEFOLD_COORDINATES_ASYMMETRIC == int(resize::Coordinates::asymmetric));

// Is a C function's whole body. make(graph) appends the node's parts, and gives its value.
template <class Make>
tilefold_status add_node(tilefold_network* network, std::string_view name, tilefold_value* result,
                         const Make& make) {
  return guarded("network", [&] {
    Graph& graph = required(network, "the network").graph();
    tilefold_value& place = required(result, "the place for the result");
    place = graph.add(name, [&] { return make(graph); });
  });
}

template <class Enum>
Enum to_enum(int32_t number, Enum last, const char* name, const char* prefix) {
  if (number < 0 || number > static_cast<int32_t>(last)) {
    refuse(name, " is ", number, ", but it must be a ", prefix, " value");
  }
  return static_cast<Enum>(number);
}

std::span<const int64_t> to_list(const int64_t* first, size_t count, size_t most,
                                 const char* name) {
  if (count > most) refuse(name, " has ", count, " entries, but the limit is ", most);
  return {count > 0 ? &required(first, name) : nullptr, count};
}

std::vector<network::Size> to_sizes(const Graph& graph, const tilefold_size* first, size_t count,
                                    const char* name) {
  std::vector<network::Size> sizes;
  for (const tilefold_size size : to_list(first, count, kMaxRank, name)) {
    sizes.push_back(graph.size_of(size, concat("an entry of ", name)));
  }
  return sizes;
}

Tensor to_weights(const tilefold_tensor* weights) {
  return to_tensor(weights, "the weight tensor", Data::needed);
}

network::NormSettings to_norm_settings(const tilefold_norm_options* pointer) {
  const tilefold_norm_options& options = sized(pointer, "the options struct");
  return {.kind = to_enum(options.kind, network::NormKind::rms, "kind", "TILEFOLD_NORM_"),
          .epsilon = options.epsilon,
          .scale = to_optional_tensor(options.scale, "the scale", Data::needed),
          .shift = to_optional_tensor(options.shift, "the shift", Data::needed),
          .mean = to_optional_tensor(options.mean, "the mean", Data::needed),
          .variance = to_optional_tensor(options.variance, "the variance", Data::needed),
          .groups = options.groups,
          .axis = options.axis,
          .axis_count = options.axis_count};
}

std::string_view name_of_norm(const tilefold_norm_options* options) {
  static constexpr std::array kNames{"batch_norm", "instance_norm", "group_norm", "layer_norm",
                                     "rms_norm"};
  const bool is_known = options != nullptr && options->size == sizeof *options &&
                        Range{0, kNames.size()}.contains(options->kind);
  return is_known ? kNames.at(options->kind) : "norm";
}

std::string_view name_of_post_op(const tilefold_post_op* post_op) {
  const bool is_sized = post_op != nullptr && post_op->size == sizeof *post_op;
  const auto* row = is_sized ? row_of(static_cast<PostOpKind>(post_op->kind)) : nullptr;
  return row != nullptr ? row->name : "apply";
}

network::node::Resize to_resize(const Graph& graph, const tilefold_resize_options* pointer,
                                int rank) {
  const tilefold_resize_options& options = sized(pointer, "the options struct");
  network::node::Resize node{
      {to_enum(options.mode, resize::Mode::nearest_half_up, "mode", "TILEFOLD_RESIZE_"),
       to_enum(options.coordinates, resize::Coordinates::asymmetric, "coordinates",
               "TILEFOLD_COORDINATES_")},
      {}};
  for (int axis = 0; axis < rank - 2; ++axis) {
    node.settings.scales[axis] = options.scales[axis];
    if (options.scales[axis] == 0) node.sizes[axis] = graph.size_of(options.sizes[axis], "a size");
  }
  return node;
}

}  // namespace
}  // namespace tilefold::impl::api

using namespace tilefold::impl;

tilefold_status tilefold_network_label(tilefold_network* network, const char* label) {
  return api::guarded("network", [&] {
    api::required(network, "the network").graph().set_label(label != nullptr ? label : "");
  });
}

tilefold_status tilefold_network_value(const tilefold_network* network, tilefold_value value,
                                       int32_t* rank, int32_t* type) {
  return api::guarded("network", [&] {
    const network::Graph& graph = api::required(network, "the network").graph();
    const network::Node& node = graph[graph.value_of(value, "the value")];
    if (rank != nullptr) *rank = node.rank;
    if (type != nullptr) *type = static_cast<int32_t>(node.type);
  });
}

tilefold_status tilefold_network_output(tilefold_network* network, tilefold_value value) {
  return api::guarded("network",
                      [&] { api::required(network, "the network").graph().add_output(value); });
}

tilefold_status tilefold_network_input(tilefold_network* network, int32_t rank, int32_t type,
                                       tilefold_value* result) {
  return api::add_node(network, "input", result, [&](network::Graph& graph) {
    return add_input(graph, rank, api::to_type(type, "the input"));
  });
}

tilefold_status tilefold_network_constant(tilefold_network* network, const tilefold_tensor* tensor,
                                          tilefold_value* result) {
  return api::add_node(network, "constant", result, [&](network::Graph& graph) {
    return add_constant(graph, api::to_tensor(tensor, "the tensor", api::Data::needed));
  });
}

tilefold_status tilefold_network_conv(tilefold_network* network, tilefold_value input,
                                      const tilefold_tensor* weights, const tilefold_tensor* bias,
                                      const tilefold_conv_options* options,
                                      const tilefold_quantization* input_quantization,
                                      const tilefold_quantization* weight_quantization,
                                      tilefold_value* result) {
  return api::add_node(network, "conv", result, [&](network::Graph& graph) {
    tilefold_call scales = tilefold_call_init();
    scales.input_quantization = input_quantization;
    scales.weight_quantization = weight_quantization;
    return add_conv(graph, graph.value_of(input), api::to_weights(weights),
                    api::to_optional_tensor(bias, "bias", api::Data::needed),
                    api::to_conv_settings(options),
                    api::to_quantizations(scales, api::Data::needed));
  });
}

tilefold_status tilefold_network_linear(tilefold_network* network, tilefold_value input,
                                        const tilefold_tensor* weights, const tilefold_tensor* bias,
                                        tilefold_value* result) {
  return api::add_node(network, "linear", result, [&](network::Graph& graph) {
    return add_linear(graph, graph.value_of(input), api::to_weights(weights),
                      api::to_optional_tensor(bias, "bias", api::Data::needed));
  });
}

tilefold_status tilefold_network_matmul(tilefold_network* network, tilefold_value left,
                                        tilefold_value right, tilefold_value* result) {
  return api::add_node(network, "matmul", result, [&](network::Graph& graph) {
    return add_matmul(graph, graph.value_of(left, "the left input"),
                      graph.value_of(right, "the right input"));
  });
}

tilefold_status tilefold_network_pool(tilefold_network* network, tilefold_value input,
                                      const tilefold_pool_options* options,
                                      tilefold_value* result) {
  return api::add_node(network, "pool", result, [&](network::Graph& graph) {
    const tilefold_pool_options& given = api::sized(options, "the options struct");
    return add_pool(graph, graph.value_of(input), api::to_pool_settings(given),
                    api::to_post_ops(given.post_ops, given.post_op_count));
  });
}

tilefold_status tilefold_network_lrn(tilefold_network* network, tilefold_value input,
                                     const tilefold_lrn_options* options, tilefold_value* result) {
  return api::add_node(network, "lrn", result, [&](network::Graph& graph) {
    return add_lrn(graph, graph.value_of(input), api::to_lrn_settings(options));
  });
}

tilefold_status tilefold_network_softmax(tilefold_network* network, tilefold_value input,
                                         int32_t axis, tilefold_value* result) {
  return api::add_node(network, "softmax", result, [&](network::Graph& graph) {
    return add_softmax(graph, graph.value_of(input), axis);
  });
}

tilefold_status tilefold_network_apply(tilefold_network* network, tilefold_value input,
                                       const tilefold_post_op* post_op, tilefold_value operand,
                                       tilefold_value* result) {
  return api::add_node(network, api::name_of_post_op(post_op), result, [&](network::Graph& graph) {
    return add_apply(graph, graph.value_of(input), api::to_post_ops(post_op, 1).front(),
                     operand != 0 ? graph.value_of(operand, "the operand") : network::kNoNode);
  });
}

tilefold_status tilefold_network_convert(tilefold_network* network, tilefold_value input,
                                         int32_t type,
                                         const tilefold_quantization* input_quantization,
                                         const tilefold_quantization* output_quantization,
                                         int32_t axis, tilefold_value* result) {
  return api::add_node(network, "convert", result, [&](network::Graph& graph) {
    tilefold_call scales = tilefold_call_init();
    scales.input_quantization = input_quantization;
    scales.output_quantization = output_quantization;
    return add_convert(graph, graph.value_of(input), api::to_type(type, "the result"),
                       api::to_quantizations(scales, api::Data::needed), axis);
  });
}

tilefold_status tilefold_network_norm(tilefold_network* network, tilefold_value input,
                                      const tilefold_norm_options* options,
                                      tilefold_value* result) {
  return api::add_node(network, api::name_of_norm(options), result, [&](network::Graph& graph) {
    return add_norm(graph, graph.value_of(input), api::to_norm_settings(options));
  });
}

tilefold_status tilefold_network_reduce(tilefold_network* network, tilefold_value input,
                                        int32_t kind, const int64_t* axes, size_t axis_count,
                                        int32_t keeps_axes, tilefold_value* result) {
  const bool is_mean = kind == TILEFOLD_REDUCE_MEAN;
  return api::add_node(network, is_mean ? "mean" : "sum", result, [&](network::Graph& graph) {
    api::to_enum<int32_t>(kind, TILEFOLD_REDUCE_MEAN, "kind", "TILEFOLD_REDUCE_");
    return add_sum(graph, graph.value_of(input), api::to_list(axes, axis_count, kMaxRank, "axes"),
                   is_mean, api::to_flag(keeps_axes, "keeps_axes"));
  });
}

tilefold_status tilefold_network_resize(tilefold_network* network, tilefold_value input,
                                        const tilefold_resize_options* options,
                                        tilefold_value* result) {
  return api::add_node(network, "resize", result, [&](network::Graph& graph) {
    const network::Id value = graph.value_of(input);
    return add_resize(graph, value, api::to_resize(graph, options, graph[value].rank));
  });
}

tilefold_status tilefold_network_concat(tilefold_network* network, const tilefold_value* inputs,
                                        size_t count, int32_t axis, tilefold_value* result) {
  return api::add_node(network, "concat", result, [&](network::Graph& graph) {
    std::vector<network::Id> parts;
    for (const tilefold_value part : api::to_list(inputs, count, TILEFOLD_MAX_NODES, "inputs")) {
      parts.push_back(graph.value_of(part, concat("input ", parts.size())));
    }
    return add_concat(graph, std::move(parts), axis);
  });
}

tilefold_status tilefold_network_slice(tilefold_network* network, tilefold_value input,
                                       int32_t axis, tilefold_size start, tilefold_size stop,
                                       int64_t step, tilefold_value* result) {
  return api::add_node(network, "slice", result, [&](network::Graph& graph) {
    return add_slice(graph, graph.value_of(input),
                     {axis, graph.size_of(start, "start"), graph.size_of(stop, "stop"), step});
  });
}

tilefold_status tilefold_network_pad(tilefold_network* network, tilefold_value input, int32_t mode,
                                     const tilefold_size* before, const tilefold_size* after,
                                     size_t count, tilefold_value* result) {
  return api::add_node(network, "pad", result, [&](network::Graph& graph) {
    return add_pad(graph, graph.value_of(input),
                   api::to_enum(mode, network::node::Pad::Mode::replicate, "mode", "TILEFOLD_PAD_"),
                   api::to_sizes(graph, before, count, "before"),
                   api::to_sizes(graph, after, count, "after"));
  });
}

tilefold_status tilefold_network_pixel_shuffle(tilefold_network* network, tilefold_value input,
                                               int64_t factor, int32_t order,
                                               tilefold_value* result) {
  return api::add_node(network, "pixel_shuffle", result, [&](network::Graph& graph) {
    api::to_enum<int32_t>(order, TILEFOLD_SHUFFLE_CHANNELS_LAST, "order", "TILEFOLD_SHUFFLE_");
    return add_shuffle(graph, graph.value_of(input), factor,
                       order == TILEFOLD_SHUFFLE_CHANNELS_LAST);
  });
}

tilefold_status tilefold_network_reshape(tilefold_network* network, tilefold_value input,
                                         const tilefold_size* shape, size_t rank,
                                         tilefold_value* result) {
  return api::add_node(network, "reshape", result, [&](network::Graph& graph) {
    return add_reshape(graph, graph.value_of(input), api::to_sizes(graph, shape, rank, "shape"));
  });
}

tilefold_status tilefold_network_transpose(tilefold_network* network, tilefold_value input,
                                           const int64_t* axes, size_t rank,
                                           tilefold_value* result) {
  return api::add_node(network, "transpose", result, [&](network::Graph& graph) {
    return add_transpose(graph, graph.value_of(input), api::to_list(axes, rank, kMaxRank, "axes"));
  });
}

tilefold_status tilefold_network_extent(tilefold_network* network, tilefold_value input,
                                        int32_t axis, tilefold_size* result) {
  return api::add_node(network, "extent", result, [&](network::Graph& graph) {
    return add_extent(graph, graph.value_of(input), axis);
  });
}

tilefold_status tilefold_network_arithmetic(tilefold_network* network, int32_t kind,
                                            tilefold_size left, tilefold_size right,
                                            tilefold_size* result) {
  using network::node::Arithmetic;
  return api::add_node(network, "arithmetic", result, [&](network::Graph& graph) {
    return graph.append(
        {Arithmetic{api::to_enum(kind, Arithmetic::Kind::max, "kind", "TILEFOLD_SIZE_"),
                    graph.size_of(left, "left"), graph.size_of(right, "right")}});
  });
}

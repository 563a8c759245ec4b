// These functions append each kind of node to a graph, within Graph::add, and give its value. They
// refuse whatever is wrong for every call, and copy what they are given.
#pragma once

#include "network/graph/graph.hpp"

namespace tilefold::impl::network {

enum class NormKind : int32_t { batch, instance, group, layer, rms };  // As in the C ABI.

struct NormSettings {
  NormKind kind{};
  float epsilon = 0;
  std::optional<Tensor> scale{};
  std::optional<Tensor> shift{};
  std::optional<Tensor> mean{};
  std::optional<Tensor> variance{};
  int64_t groups = 1;
  int axis = 0;
  int axis_count = 1;
};

Id add_input(Graph& graph, int rank, Type type);
Id add_constant(Graph& graph, const Tensor& tensor);

Id add_conv(Graph& graph, Id input, const Tensor& weights, const std::optional<Tensor>& bias,
            const conv::Settings& settings, const Quantizations& quantization);
Id add_linear(Graph& graph, Id input, const Tensor& weights, const std::optional<Tensor>& bias);
Id add_matmul(Graph& graph, Id left, Id right);
Id add_pool(Graph& graph, Id input, const pool::Settings& settings,
            std::span<const PostOpSetting> post_ops);
Id add_lrn(Graph& graph, Id input, const lrn::Settings& settings);
Id add_softmax(Graph& graph, Id input, int axis);
Id add_apply(Graph& graph, Id input, const PostOpSetting& post_op, Id operand = kNoNode);
Id add_convert(Graph& graph, Id input, Type type, const Quantizations& quantization, int axis);
Id add_norm(Graph& graph, Id input, const NormSettings& settings);
Id add_sum(Graph& graph, Id input, std::span<const int64_t> axes, bool is_mean, bool keeps_axes);
Id add_resize(Graph& graph, Id input, const node::Resize& resize);

Id add_concat(Graph& graph, std::vector<Id> parts, int axis);
Id add_slice(Graph& graph, Id input, node::Slice slice);
Id add_pad(Graph& graph, Id input, node::Pad::Mode mode, std::span<const Size> before,
           std::span<const Size> after);
Id add_shuffle(Graph& graph, Id input, int64_t factor, bool has_phases_first);
Id add_reshape(Graph& graph, Id input, std::span<const Size> shape);
Id add_transpose(Graph& graph, Id input, std::span<const int64_t> axes);
Id add_extent(Graph& graph, Id input, int axis);

// Gives a matrix of (O, I) as the weights of a linear layer's convolution.
Tensor as_linear_weights(Tensor matrix);

}  // namespace tilefold::impl::network

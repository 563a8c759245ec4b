#include "cli/bench/onednn/problem.hpp"

#include <array>
#include <map>
#include <utility>

#include "api/inspect.hpp"
#include "cli/ops/drivers.hpp"

namespace tilefold::cli::onednn {
namespace {

dnnl::memory::data_type peer_type(int32_t type) {
  using enum dnnl::memory::data_type;
  constexpr std::array kTypes = {f32, bf16, f16, s8, u8, s32};
  return kTypes.at(static_cast<size_t>(type - TILEFOLD_F32));
}

Desc blocked(const Format& format, int64_t block) {
  using enum dnnl::memory::format_tag;
  constexpr std::array kBy8 = {undef, aBc8b, aBcd8b, aBcde8b};
  constexpr std::array kBy16 = {undef, aBc16b, aBcd16b, aBcde16b};
  return {format.shape, peer_type(format.type),
          (block == 16 ? kBy16 : kBy8).at(format.shape.size() - 2)};
}

Desc any(const Format& format) {
  return {format.shape, peer_type(format.type), dnnl::memory::format_tag::any};
}

dnnl::algorithm algorithm_of(int32_t kind) {
  using enum dnnl::algorithm;
  static const std::map<int32_t, dnnl::algorithm> algorithms = {
      {TILEFOLD_POST_RELU, eltwise_relu},
      {TILEFOLD_POST_CLIP, eltwise_clip},
      {TILEFOLD_POST_ELU, eltwise_elu},
      {TILEFOLD_POST_GELU_ERF, eltwise_gelu_erf},
      {TILEFOLD_POST_GELU_TANH, eltwise_gelu_tanh},
      {TILEFOLD_POST_SWISH, eltwise_swish},
      {TILEFOLD_POST_HARDSWISH, eltwise_hardswish},
      {TILEFOLD_POST_HARDSIGMOID, eltwise_hardsigmoid},
      {TILEFOLD_POST_LOGISTIC, eltwise_logistic},
      {TILEFOLD_POST_TANH, eltwise_tanh},
      {TILEFOLD_POST_MISH, eltwise_mish},
      {TILEFOLD_POST_LINEAR, eltwise_linear},
      {TILEFOLD_POST_ABS, eltwise_abs},
      {TILEFOLD_POST_SQUARE, eltwise_square},
      {TILEFOLD_POST_SQRT, eltwise_sqrt},
      {TILEFOLD_POST_EXP, eltwise_exp},
      {TILEFOLD_POST_LOG, eltwise_log},
      {TILEFOLD_POST_SOFT_RELU, eltwise_soft_relu},
      {TILEFOLD_POST_POW, eltwise_pow},
      {TILEFOLD_POST_ROUND, eltwise_round},
      {TILEFOLD_POST_ADD, binary_add},
      {TILEFOLD_POST_SUB, binary_sub},
      {TILEFOLD_POST_MUL, binary_mul},
      {TILEFOLD_POST_DIV, binary_div},
      {TILEFOLD_POST_MIN, binary_min},
      {TILEFOLD_POST_MAX, binary_max},
  };
  if (!algorithms.contains(kind)) throw dnnl::error(dnnl_unimplemented, "oneDNN lacks a post-op");
  return algorithms.at(kind);
}

void append_post_ops(dnnl::post_ops& post_ops, const Problem& problem) {
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    if (op.kind == TILEFOLD_POST_SUM) {
      post_ops.append_sum(op.alpha, op.zero_point,
                          op.type ? peer_type(*op.type) : dnnl::memory::data_type::undef);
    } else if (op.kind == TILEFOLD_POST_PRELU) {
      post_ops.append_prelu(static_cast<int>(op.mask) & ((1 << problem.output.shape.size()) - 1));
    } else if (op.has_operand()) {
      post_ops.append_binary(algorithm_of(op.kind), any(problem.operands[i]));
    } else {
      post_ops.append_eltwise(algorithm_of(op.kind), op.alpha, op.beta);
    }
  }
}

dnnl::primitive_attr attributes_of(const Problem& whole, const Parameters& all) {
  dnnl::post_ops post_ops;
  dnnl::primitive_attr attributes;
  for_each_layer(whole, all, [&](const Problem& problem, const Parameters& parameters, int flag) {
    if (flag != 0) {
      const ConvAxis& axis = problem.shape.axes[0];
      post_ops.append_dw(
          peer_type(problem.weights.type),
          problem.has_bias ? peer_type(problem.bias.type) : dnnl::memory::data_type::undef,
          peer_type(problem.output.type), axis.kernel, axis.stride, axis.padding);
    }
    append_post_ops(post_ops, problem);
    for_each_quantized(
        problem, parameters.quantizers, flag, [&](int argument, const Quantizer& values, int mask) {
          if (!values.scales.empty()) {
            attributes.set_scales_mask(argument, values.scales.size() > 1 ? mask : 0);
          }
          if (!values.zero_points.empty()) {
            attributes.set_zero_points_mask(argument, values.zero_points.size() > 1 ? mask : 0);
          }
        });
  });
  attributes.set_post_ops(post_ops);
  return attributes;
}

dnnl::prop_kind forward_kind(const Problem& problem) {
  const bool inference = problem.has_weights() ? !problem.training : problem.direction.inference;
  return inference ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training;
}

struct PeerWindow {
  explicit PeerWindow(const ConvShape& shape) {
    for (const ConvAxis& axis : shape.axes) {
      kernel.push_back(axis.kernel);
      stride.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.padding);
      after.push_back((shape.transposed ? axis.swapped() : axis).padding_after());
    }
  }

  Shape kernel;
  Shape stride;
  Shape gaps;
  Shape before;
  Shape after;
};

// Convolution and deconvolution have the same arguments, but types of their own.
template <class Forward, class BackwardData, class BackwardWeights>
Choice choose_pass(const Problem& problem, PeerLayout layout,
                   const dnnl::primitive_attr& attributes, dnnl::algorithm algorithm) {
  const auto [kernel, stride, gaps, before, after] = PeerWindow(problem.shape);
  const auto activations = layout == PeerLayout::its_choice ? any : channels_last;
  const Desc input = activations(problem.input);
  const Desc weights = any(peer_weights(problem));
  const Desc bias = problem.has_bias ? any(problem.bias) : Desc();
  const Desc output = activations(problem.output);
  const typename Forward::primitive_desc forward(engine(), forward_kind(problem), algorithm, input,
                                                 weights, bias, output, stride, gaps, before, after,
                                                 attributes);
  if (problem.is_forward()) return {forward, forward};
  if (problem.direction.pass == TILEFOLD_BACKWARD_DATA) {
    return {typename BackwardData::primitive_desc(engine(), algorithm, input, weights, output,
                                                  stride, gaps, before, after, forward),
            forward};
  }
  return {typename BackwardWeights::primitive_desc(engine(), algorithm, input, weights, bias,
                                                   output, stride, gaps, before, after, forward),
          forward};
}

Choice choose_conv(const Problem& problem, PeerLayout layout,
                   const dnnl::primitive_attr& attributes) {
  using namespace dnnl;
  return choose_pass<convolution_forward, convolution_backward_data, convolution_backward_weights>(
      problem, layout, attributes, algorithm::convolution_auto);
}

Choice choose_deconv(const Problem& problem, PeerLayout layout,
                     const dnnl::primitive_attr& attributes) {
  using namespace dnnl;
  return choose_pass<deconvolution_forward, deconvolution_backward_data,
                     deconvolution_backward_weights>(problem, layout, attributes,
                                                     algorithm::deconvolution_direct);
}

// The layout for LRN and pooling, for which oneDNN does not choose one. In place of its choice they
// get blocks of channels, as a convolution would choose.
Desc given_layout(const Format& format, PeerLayout layout) {
  if (layout == PeerLayout::channels_last || format.shape.size() == 2) return channels_last(format);
  return blocked(format, inspect::machine().lanes == 16 ? 16 : 8);
}

Choice choose_pool(const Problem& problem, PeerLayout layout,
                   const dnnl::primitive_attr& attributes) {
  using enum dnnl::algorithm;
  constexpr std::array kKinds = {pooling_max, pooling_avg_exclude_padding,
                                 pooling_avg_include_padding};
  const dnnl::algorithm kind = kKinds.at(static_cast<size_t>(problem.algorithm));
  const auto [kernel, stride, gaps, before, after] = PeerWindow(problem.shape);
  const Desc input = given_layout(problem.input, layout);
  const Desc output = given_layout(problem.output, layout);
  const dnnl::pooling_forward::primitive_desc forward(engine(), forward_kind(problem), kind, input,
                                                      output, stride, kernel, gaps, before, after,
                                                      attributes);
  if (problem.is_forward()) return {forward, forward};
  return {dnnl::pooling_backward::primitive_desc(engine(), kind, input, output, stride, kernel,
                                                 gaps, before, after, forward),
          forward};
}

Choice choose_lrn(const Problem& problem, PeerLayout layout,
                  const dnnl::primitive_attr& /*attributes*/) {
  const LrnReference& lrn = problem.lrn;
  // For this case, oneDNN's kernels take a larger window than its own reference does.
  if (lrn.within && lrn.size % 2 == 0) return {};
  const Desc tensor = given_layout(problem.input, layout);
  const dnnl::algorithm algorithm =
      lrn.within ? dnnl::algorithm::lrn_within_channel : dnnl::algorithm::lrn_across_channels;
  const dnnl::lrn_forward::primitive_desc forward(engine(), forward_kind(problem), algorithm,
                                                  tensor, tensor, lrn.size, lrn.alpha, lrn.beta,
                                                  lrn.k);
  if (problem.is_forward()) return {forward, forward};
  return {.own = dnnl::lrn_backward::primitive_desc(engine(), algorithm, tensor, tensor, tensor,
                                                    lrn.size, lrn.alpha, lrn.beta, lrn.k, forward),
          .forward = forward,
          .reads_input = true};
}

Choice choose_reorder(const Problem& problem, PeerLayout /*layout*/,
                      const dnnl::primitive_attr& attributes) {
  return {.own = dnnl::reorder::primitive_desc(engine(), as_given(problem.input), engine(),
                                               as_given(problem.output), attributes),
          .layouts_are_given = true};
}

Choice choose_softmax(const Problem& problem, PeerLayout /*layout*/,
                      const dnnl::primitive_attr& /*attributes*/) {
  return {.own = dnnl::softmax_forward::primitive_desc(
              engine(), forward_kind(problem), dnnl::algorithm::softmax_accurate,
              as_given(problem.input), as_given(problem.output), static_cast<int>(problem.axis)),
          .layouts_are_given = true};
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Desc as_given(const Format& format) {
  if (format.block > 1) return blocked(format, format.block);
  return {format.shape, peer_type(format.type), format.strides};
}

Desc channels_last(const Format& format) {
  return as_given(plain_format(format.shape, format.type, "axb"));
}

Format peer_weights(const Problem& problem) {
  const ConvShape& shape = problem.shape;
  Format weights = problem.weights;
  weights.shape[0] /= shape.groups;
  const int64_t group_stride = weights.strides[0] * weights.shape[0];
  if (shape.transposed) {
    std::swap(weights.shape[0], weights.shape[1]);
    std::swap(weights.strides[0], weights.strides[1]);
  }
  if (shape.groups > 1) {
    weights.shape.insert(weights.shape.begin(), shape.groups);
    weights.strides.insert(weights.strides.begin(), group_stride);
  }
  return weights;
}

Choice choose_implementation(const Problem& problem, const Parameters& parameters,
                             PeerLayout layout) {
  static const std::map<const Driver*, decltype(&choose_conv)> peers = {
      {&kConv, choose_conv}, {&kDeconv, choose_deconv},   {&kLrn, choose_lrn},
      {&kPool, choose_pool}, {&kReorder, choose_reorder}, {&kSoftmax, choose_softmax},
  };
  const Problem& first = problem.layers.empty() ? problem : problem.layers[0];
  if (!peers.contains(first.driver)) return {};
  return peers.at(first.driver)(first, layout, attributes_of(problem, parameters));
}

}  // namespace tilefold::cli::onednn

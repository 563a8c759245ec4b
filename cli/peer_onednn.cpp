#include <dlfcn.h>

#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <utility>

#include "api/inspect.hpp"
#include "cli/layout.hpp"
#include "cli/peer.hpp"
#include "cli/text.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

using Desc = dnnl::memory::desc;
using Arguments = std::unordered_map<int, dnnl::memory>;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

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

Desc as_given(const Format& format) {
  if (format.block > 1) return blocked(format, format.block);
  return {format.shape, peer_type(format.type), format.strides};
}

Desc any(const Format& format) {
  return {format.shape, peer_type(format.type), dnnl::memory::format_tag::any};
}

Desc channels_last(const Format& format) {
  return as_given(plain_format(format.shape, format.type, "axb"));
}

// oneDNN's weights are ([group,] output, input, kernel...), whether transposed or not.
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
      {TILEFOLD_POST_ADD, binary_add},
      {TILEFOLD_POST_SUB, binary_sub},
      {TILEFOLD_POST_MUL, binary_mul},
      {TILEFOLD_POST_DIV, binary_div},
      {TILEFOLD_POST_MIN, binary_min},
      {TILEFOLD_POST_MAX, binary_max},
  };
  return algorithms.at(kind);
}

// Calls visit(argument, quantizer, mask of values that vary) for each tensor.
template <class Visit>
void for_each_quantized(const Problem& problem, const PerTensor<Quantizer>& values,
                        const Visit& visit) {
  visit(DNNL_ARG_SRC, values.input, 1 << problem.quantized_axis);
  visit(DNNL_ARG_WEIGHTS, values.weights, problem.shape.groups > 1 ? 3 : 1);
  visit(DNNL_ARG_DST, values.output, 1 << problem.quantized_axis);
}

dnnl::primitive_attr attributes_of(const Problem& problem, const Parameters& parameters) {
  dnnl::post_ops post_ops;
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
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(post_ops);
  for_each_quantized(
      problem, parameters.quantizers, [&](int argument, const Quantizer& values, int mask) {
        if (!values.scales.empty())
          attributes.set_scales_mask(argument, values.scales.size() > 1 ? mask : 0);
        if (!values.zero_points.empty()) {
          attributes.set_zero_points_mask(argument, values.zero_points.size() > 1 ? mask : 0);
        }
      });
  return attributes;
}

// A primitive's choice of implementation, and that of the forward pass before it.
struct Choice {
  dnnl::primitive_desc_base own;
  dnnl::primitive_desc forward;
};

dnnl::prop_kind forward_kind(const Problem& problem) {
  const bool inference =
      problem.operation == Operation::conv ? !problem.training : problem.direction.inference;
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
Choice choose_conv(const Problem& problem, PeerLayout layout,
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
  if (problem.direction.pass == TILEFOLD_FORWARD) return {forward, forward};
  if (problem.direction.pass == TILEFOLD_BACKWARD_DATA) {
    return {typename BackwardData::primitive_desc(engine(), algorithm, input, weights, output,
                                                  stride, gaps, before, after, forward),
            forward};
  }
  return {typename BackwardWeights::primitive_desc(engine(), algorithm, input, weights, bias,
                                                   output, stride, gaps, before, after, forward),
          forward};
}

// LRN and pooling take the layout that they are given: its choice is what a convolution's would be.
Desc given_layout(const Format& format, PeerLayout layout) {
  if (layout == PeerLayout::channels_last || format.shape.size() == 2) return channels_last(format);
  return blocked(format, inspect::machine().lanes == 16 ? 16 : 8);
}

Choice choose_pool(const Problem& problem, PeerLayout layout,
                   const dnnl::primitive_attr& attributes) {
  using enum dnnl::algorithm;
  constexpr std::array kKinds = {pooling_max, pooling_avg_exclude_padding,
                                 pooling_avg_include_padding};
  const dnnl::algorithm kind = kKinds.at(static_cast<size_t>(problem.pool_kind));
  const auto [kernel, stride, gaps, before, after] = PeerWindow(problem.shape);
  const Desc input = given_layout(problem.input, layout);
  const Desc output = given_layout(problem.output, layout);
  const dnnl::pooling_forward::primitive_desc forward(engine(), forward_kind(problem), kind, input,
                                                      output, stride, kernel, gaps, before, after,
                                                      attributes);
  if (problem.direction.pass == TILEFOLD_FORWARD) return {forward, forward};
  return {dnnl::pooling_backward::primitive_desc(engine(), kind, input, output, stride, kernel,
                                                 gaps, before, after, forward),
          forward};
}

Choice choose_lrn(const Problem& problem, PeerLayout layout) {
  const LrnReference& lrn = problem.lrn;
  const Desc tensor = given_layout(problem.input, layout);
  const dnnl::algorithm algorithm =
      lrn.within ? dnnl::algorithm::lrn_within_channel : dnnl::algorithm::lrn_across_channels;
  const dnnl::lrn_forward::primitive_desc forward(engine(), forward_kind(problem), algorithm,
                                                  tensor, tensor, lrn.size, lrn.alpha, lrn.beta,
                                                  lrn.k);
  if (problem.direction.pass == TILEFOLD_FORWARD) return {forward, forward};
  return {dnnl::lrn_backward::primitive_desc(engine(), algorithm, tensor, tensor, tensor, lrn.size,
                                             lrn.alpha, lrn.beta, lrn.k, forward),
          forward};
}

// Throws dnnl::error if oneDNN refuses the problem.
Choice choose_implementation(const Problem& problem, const Parameters& parameters,
                             PeerLayout layout) {
  using namespace dnnl;
  if (problem.operation == Operation::lrn) return choose_lrn(problem, layout);
  const primitive_attr attributes = attributes_of(problem, parameters);
  if (problem.operation == Operation::pool) return choose_pool(problem, layout, attributes);
  if (problem.operation == Operation::reorder) {
    return {dnnl::reorder::primitive_desc(engine(), as_given(problem.input), engine(),
                                          as_given(problem.output), attributes),
            {}};
  }
  if (problem.shape.transposed) {
    return choose_conv<deconvolution_forward, deconvolution_backward_data,
                       deconvolution_backward_weights>(problem, layout, attributes,
                                                       algorithm::deconvolution_direct);
  }
  return choose_conv<convolution_forward, convolution_backward_data, convolution_backward_weights>(
      problem, layout, attributes, algorithm::convolution_auto);
}

// A primitive with all that it holds, in memory that is allocated as ours is.
class Primitive {
 public:
  Primitive(const Problem& problem, const Parameters& parameters, const Choice& choice)
      : choice_(choice), primitive_(choice.own.get()) {
    const int32_t pass = problem.direction.pass;
    input_ = declare(pass == TILEFOLD_BACKWARD_DATA ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC);
    output_ = declare(pass == TILEFOLD_FORWARD ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST);
    // The gradient of a maximum reads the workspace instead.
    if (problem.saves_input() && problem.operation == Operation::lrn)
      saved_input_ = declare(DNNL_ARG_SRC);
    if (problem.operation == Operation::conv) hold_weights(problem, parameters);
    hold_attributes(problem, parameters);
    if (const Desc workspace = choice.own.workspace_desc(); !workspace.is_zero()) {
      hold(DNNL_ARG_WORKSPACE, {}, nullptr, workspace);
    }
    for (const auto& [name, memory] : arguments_) c_arguments_.push_back({name, memory.get()});
  }

  Desc input_desc() const { return input_.get_desc(); }
  Desc output_desc() const { return output_.get_desc(); }

  // Through the C API, which spares the peer an allocation for each call.
  void run(const Activations& tensors) {
    input_.set_data_handle(tensors.input);
    output_.set_data_handle(tensors.output);
    if (saved_input_) saved_input_.set_data_handle(tensors.saved_input);
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(),
                               static_cast<int>(c_arguments_.size()), c_arguments_.data()),
        "oneDNN could not run the problem");
    stream_.wait();
  }

  std::vector<Array> results(const Problem& problem, const Data& data) {
    const int32_t pass = problem.direction.pass;
    const Array input = pack(
        problem.input, pass == TILEFOLD_BACKWARD_DATA ? nullptr : data.input.data(), input_desc());
    const Array output =
        pack(problem.output, (pass == TILEFOLD_FORWARD ? data.old_output : data.output).data(),
             output_desc());
    const Array saved_input = pack(problem.input, data.saved_input.data(), input_desc());
    if (problem.saves_input()) fill_workspace(saved_input);
    run({input.data(), output.data(), saved_input.data()});

    std::vector<Array> all;
    for (const Result& ours : data.results) all.emplace_back(ours.array.format(), Memory::aligned);
    if (pass != TILEFOLD_BACKWARD_WEIGHTS) {
      unpack(pass == TILEFOLD_FORWARD ? output_ : input_, all[0].format(), all[0].data());
      return all;
    }
    unpack(arguments_.at(DNNL_ARG_DIFF_WEIGHTS), peer_weights(problem), all[0].data());
    if (problem.has_bias) unpack(arguments_.at(DNNL_ARG_DIFF_BIAS), problem.bias, all[1].data());
    return all;
  }

 private:
  void reorder(dnnl::memory from, dnnl::memory to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
  }

  // No data gives zeros.
  Array pack(const Format& format, void* data, const Desc& desc) {
    Array packed(row_of(desc.get_size(), TILEFOLD_U8), Memory::aligned);
    if (data != nullptr)
      reorder({as_given(format), engine(), data}, {desc, engine(), packed.data()});
    return packed;
  }

  void unpack(const dnnl::memory& from, const Format& format, void* data) {
    reorder(from, {as_given(format), engine(), data});
  }

  // In the layout that oneDNN chose, unless one is given.
  dnnl::memory declare(int argument, const std::optional<Desc>& desc = {}) {
    return arguments_[argument] = {
               desc.value_or(choice_.own.query_md(dnnl::query::exec_arg_md, argument)), engine(),
               nullptr};
  }

  void hold(int argument, const Format& format, void* data, const std::optional<Desc>& desc = {}) {
    const dnnl::memory memory = declare(argument, desc);
    memory.set_data_handle(held_.emplace_back(pack(format, data, memory.get_desc())).data());
  }

  template <class T>
  void hold_values(int argument, std::vector<T> values, int32_t type) {
    const Format format = row_of(values.size(), type);
    if (!values.empty()) hold(argument, format, values.data(), as_given(format));
  }

  void hold_weights(const Problem& problem, const Parameters& parameters) {
    if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
      hold(DNNL_ARG_DIFF_WEIGHTS, {}, nullptr);
      if (problem.has_bias) hold(DNNL_ARG_DIFF_BIAS, {}, nullptr);
      return;
    }
    hold(DNNL_ARG_WEIGHTS, peer_weights(problem), parameters.weights.data());
    if (problem.has_bias) hold(DNNL_ARG_BIAS, problem.bias, parameters.bias.data());
  }

  void hold_attributes(const Problem& problem, const Parameters& parameters) {
    for (size_t i = 0; i < problem.post_ops.size(); ++i) {
      const Format& format = problem.operands[i];
      std::byte* const data = parameters.operands[i].data();
      const int post_op = DNNL_ARG_ATTR_MULTIPLE_POST_OP(static_cast<int>(i));
      if (problem.post_ops[i].kind == TILEFOLD_POST_PRELU) {
        hold(post_op | DNNL_ARG_WEIGHTS, format, data, channels_last(format));
      } else if (problem.post_ops[i].has_operand()) {
        hold(post_op | DNNL_ARG_SRC_1, format, data);
      }
    }
    for_each_quantized(
        problem, parameters.quantizers, [&](int argument, const Quantizer& values, int /*mask*/) {
          hold_values(DNNL_ARG_ATTR_SCALES | argument, values.scales, TILEFOLD_F32);
          hold_values(DNNL_ARG_ATTR_ZERO_POINTS | argument, values.zero_points, TILEFOLD_S32);
        });
  }

  // Runs the forward pass, for what it leaves to the backward one.
  void fill_workspace(const Array& input) {
    if (!arguments_.contains(DNNL_ARG_WORKSPACE)) return;
    dnnl::primitive(choice_.forward)
        .execute(stream_, {{DNNL_ARG_SRC, {input_desc(), engine(), input.data()}},
                           {DNNL_ARG_DST, {output_desc(), engine()}},
                           {DNNL_ARG_WORKSPACE, arguments_.at(DNNL_ARG_WORKSPACE)}});
    stream_.wait();
  }

  dnnl::stream stream_{engine()};
  Choice choice_;
  dnnl::primitive primitive_;
  std::vector<Array> held_;
  Arguments arguments_;
  std::vector<dnnl_exec_arg_t> c_arguments_;
  dnnl::memory input_;
  dnnl::memory output_;
  dnnl::memory saved_input_;
};

}  // namespace

std::string start_peer(int threads) {
  // This fails once oneDNN has generated code, but then it was set before.
  static const std::map<std::string, dnnl_cpu_isa_t> caps = {
      {"avx2", dnnl_cpu_isa_avx2},
      {"avx2_vnni", dnnl_cpu_isa_avx2_vnni},
      {"avx512", dnnl_cpu_isa_avx512_core},
      {"avx512_vnni", dnnl_cpu_isa_avx512_core_vnni},
      {"avx512_bf16", dnnl_cpu_isa_avx512_core_bf16},
  };
  const inspect::Machine machine = inspect::machine();
  if (machine.isa != machine.best_isa && caps.contains(machine.isa)) {
    dnnl_set_max_cpu_isa(caps.at(machine.isa));
  }

  // Looked up, not linked: it must be the OpenMP runtime that oneDNN brought.
  const dnnl::version_t& version = *dnnl::version();
  void* const set_threads = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
  if (version.cpu_runtime == DNNL_RUNTIME_OMP && set_threads != nullptr) {
    reinterpret_cast<void (*)(int)>(set_threads)(threads);
  } else if (version.cpu_runtime != DNNL_RUNTIME_SEQ || threads != 1) {
    throw UsageError("--vs=onednn: setting the peer's thread count needs a oneDNN built on OpenMP");
  }
  return "oneDNN " + std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

std::optional<PeerLayer> make_peer_layer(const Problem& problem, const Data& data,
                                         PeerLayout layout) {
  // There, oneDNN's kernels take a larger window than its own reference does.
  if (problem.lrn.within && problem.lrn.size % 2 == 0) return std::nullopt;
  // oneDNN has no name for blocks without a spatial axis.
  if (problem.input.shape.size() == 2 && problem.input.block * problem.output.block > 1)
    return std::nullopt;
  Choice choice;
  try {
    choice = choose_implementation(problem, data.parameters, layout);
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
  const auto primitive = std::make_shared<Primitive>(problem, data.parameters, choice);
  const Desc input = primitive->input_desc();
  const Desc output = primitive->output_desc();
  return PeerLayer{
      .step = make_step(problem, choice.own.impl_info_str(), input.get_size(), output.get_size(),
                        [primitive](const Activations& tensors) { primitive->run(tensors); }),
      .results = primitive->results(problem, data),
      .channels_last =
          problem.operation == Operation::reorder ||
          (input == channels_last(problem.input) && output == channels_last(problem.output))};
}

}  // namespace tilefold::cli

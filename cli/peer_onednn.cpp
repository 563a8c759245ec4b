#include <dlfcn.h>

#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <utility>

#include "cli/layout.hpp"
#include "cli/peer.hpp"
#include "cli/text.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

using Desc = dnnl::memory::desc;
using Format = dnnl::memory::format_tag;
using Arguments = std::unordered_map<int, dnnl::memory>;
constexpr auto kF32 = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Desc plain(const View& view) { return {view.shape, kF32, view.strides}; }
Desc any(const Shape& shape) { return {shape, kF32, Format::any}; }
Desc channels_last(const Shape& shape) {
  return {shape, kF32, dense_strides(shape, "axb").value_or(Shape{})};
}
size_t floats_in(const Desc& desc) { return desc.get_size() / sizeof(float); }

// oneDNN's weights are ([group,] output, input, kernel...), whether transposed or not.
View peer_weights(View weights, const ConvShape& shape) {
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

dnnl::primitive_attr attributes_of(const Problem& problem) {
  dnnl::post_ops post_ops;
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    if (op.kind == TILEFOLD_POST_SUM) {
      post_ops.append_sum(op.alpha);
    } else if (op.kind == TILEFOLD_POST_PRELU) {
      post_ops.append_prelu(static_cast<int>(op.mask) & ((1 << problem.output.shape.size()) - 1));
    } else if (op.has_operand()) {
      post_ops.append_binary(algorithm_of(op.kind), any(problem.operands[i].shape));
    } else {
      post_ops.append_eltwise(algorithm_of(op.kind), op.alpha, op.beta);
    }
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(post_ops);
  return attributes;
}

// A primitive's choice of implementation, and that of the forward pass before it.
struct Choice {
  dnnl::primitive_desc own;
  dnnl::primitive_desc forward;
};

dnnl::prop_kind forward_kind(const Problem& problem) {
  const bool inference =
      problem.operation == Operation::conv ? !problem.training : problem.direction.inference;
  return inference ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training;
}

// Convolution and deconvolution have the same arguments, but types of their own.
template <class Forward, class BackwardData, class BackwardWeights>
Choice choose_conv(const Problem& problem, PeerLayout layout, dnnl::algorithm algorithm) {
  const ConvShape& shape = problem.shape;
  Shape stride;
  Shape gaps;
  Shape before;
  Shape after;
  for (const ConvAxis& axis : shape.axes) {
    stride.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    before.push_back(axis.padding);
    after.push_back((shape.transposed ? axis.swapped() : axis).padding_after());
  }
  const auto activations = layout == PeerLayout::its_choice ? any : channels_last;
  const Desc input = activations(problem.input.shape);
  const Desc weights = any(peer_weights(problem.weights, shape).shape);
  const Desc bias = problem.has_bias ? any({shape.output_channels}) : Desc();
  const Desc output = activations(problem.output.shape);
  const typename Forward::primitive_desc forward(engine(), forward_kind(problem), algorithm, input,
                                                 weights, bias, output, stride, gaps, before, after,
                                                 attributes_of(problem));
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

// LRN takes the layout that it is given, so it gets the one that a convolution would choose.
Desc blocked_channels(const Shape& shape) {
  using enum dnnl::memory::format_tag;
  constexpr std::array kBy8 = {ab, aBc8b, aBcd8b, aBcde8b};
  constexpr std::array kBy16 = {ab, aBc16b, aBcd16b, aBcde16b};
  return {shape, kF32, (isa() == "avx512" ? kBy16 : kBy8).at(shape.size() - 2)};
}

Choice choose_lrn(const Problem& problem, PeerLayout layout) {
  const LrnReference& lrn = problem.lrn;
  const Desc tensor =
      (layout == PeerLayout::its_choice ? blocked_channels : channels_last)(problem.input.shape);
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
Choice choose_implementation(const Problem& problem, PeerLayout layout) {
  using namespace dnnl;
  if (problem.operation == Operation::lrn) return choose_lrn(problem, layout);
  if (problem.shape.transposed) {
    return choose_conv<deconvolution_forward, deconvolution_backward_data,
                       deconvolution_backward_weights>(problem, layout,
                                                       algorithm::deconvolution_direct);
  }
  return choose_conv<convolution_forward, convolution_backward_data, convolution_backward_weights>(
      problem, layout, algorithm::convolution_auto);
}

// A primitive with all that it holds, in memory that is allocated as ours is.
class Primitive {
 public:
  Primitive(const Problem& problem, const Parameters& parameters, const Choice& choice)
      : choice_(choice), primitive_(choice.own) {
    const int32_t pass = problem.direction.pass;
    input_ = declare(pass == TILEFOLD_BACKWARD_DATA ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC);
    output_ = declare(pass == TILEFOLD_FORWARD ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST);
    if (problem.saves_input()) saved_input_ = declare(DNNL_ARG_SRC);
    if (problem.operation == Operation::conv) hold_parameters(problem, parameters);
    if (const Desc workspace = choice.own.workspace_desc(); !workspace.is_zero()) {
      held_.emplace_back(row_of(floats_in(workspace)), Memory::aligned);
      declare(DNNL_ARG_WORKSPACE, workspace).set_data_handle(held_.back().view().data);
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
    const Array input =
        pack(pass == TILEFOLD_BACKWARD_DATA ? View{} : data.input.view(), input_desc());
    const Array output =
        pack((pass == TILEFOLD_FORWARD ? data.old_output : data.output).view(), output_desc());
    const Array saved_input = saved_input_ ? pack(data.saved_input.view(), input_desc()) : Array();
    if (saved_input_) fill_workspace(saved_input);
    run({input.view().data, output.view().data, saved_input.view().data});

    std::vector<Array> all;
    for (const Result& ours : data.results) all.emplace_back(ours.array.view(), Memory::aligned);
    if (pass != TILEFOLD_BACKWARD_WEIGHTS) {
      unpack(pass == TILEFOLD_FORWARD ? output_ : input_, all[0].view());
      return all;
    }
    unpack(arguments_.at(DNNL_ARG_DIFF_WEIGHTS), peer_weights(all[0].view(), problem.shape));
    if (problem.has_bias) unpack(arguments_.at(DNNL_ARG_DIFF_BIAS), all[1].view());
    return all;
  }

 private:
  void reorder(dnnl::memory from, dnnl::memory to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
  }

  // A view without data gives zeros.
  Array pack(const View& view, const Desc& desc) {
    Array packed(row_of(floats_in(desc)), Memory::aligned);
    if (view.data != nullptr) {
      reorder({plain(view), engine(), view.data}, {desc, engine(), packed.view().data});
    }
    return packed;
  }

  void unpack(const dnnl::memory& from, const View& to) {
    reorder(from, {plain(to), engine(), to.data});
  }

  // In the layout that oneDNN chose, unless one is given.
  dnnl::memory declare(int argument, const std::optional<Desc>& desc = {}) {
    return arguments_[argument] = {
               desc.value_or(choice_.own.query_md(dnnl::query::exec_arg_md, argument)), engine(),
               nullptr};
  }

  void hold(int argument, const View& view, const std::optional<Desc>& desc = {}) {
    const dnnl::memory memory = declare(argument, desc);
    memory.set_data_handle(held_.emplace_back(pack(view, memory.get_desc())).view().data);
  }

  void hold_parameters(const Problem& problem, const Parameters& parameters) {
    if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
      hold(DNNL_ARG_DIFF_WEIGHTS, {});
      if (problem.has_bias) hold(DNNL_ARG_DIFF_BIAS, {});
      return;
    }
    hold(DNNL_ARG_WEIGHTS, peer_weights(parameters.weights.view(), problem.shape));
    if (problem.has_bias) hold(DNNL_ARG_BIAS, parameters.bias.view());
    for (size_t i = 0; i < problem.post_ops.size(); ++i) {
      const View& operand = parameters.operands[i].view();
      const int post_op = DNNL_ARG_ATTR_MULTIPLE_POST_OP(static_cast<int>(i));
      if (problem.post_ops[i].kind == TILEFOLD_POST_PRELU) {
        hold(post_op | DNNL_ARG_WEIGHTS, operand, channels_last(operand.shape));
      } else if (problem.post_ops[i].has_operand()) {
        hold(post_op | DNNL_ARG_SRC_1, operand);
      }
    }
  }

  // Runs the forward pass, for what it leaves to the backward one.
  void fill_workspace(const Array& input) {
    if (!arguments_.contains(DNNL_ARG_WORKSPACE)) return;
    dnnl::primitive(choice_.forward)
        .execute(stream_, {{DNNL_ARG_SRC, {input_desc(), engine(), input.view().data}},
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
  if (isa() == "avx2") dnnl_set_max_cpu_isa(dnnl_cpu_isa_avx2);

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
  Choice choice;
  try {
    choice = choose_implementation(problem, layout);
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
  const auto primitive = std::make_shared<Primitive>(problem, data.parameters, choice);
  const Desc input = primitive->input_desc();
  const Desc output = primitive->output_desc();
  return PeerLayer{
      .step = make_step(problem, choice.own.impl_info_str(), floats_in(input), floats_in(output),
                        [primitive](const Activations& tensors) { primitive->run(tensors); }),
      .results = primitive->results(problem, data),
      .channels_last = input == channels_last(problem.input.shape) &&
                       output == channels_last(problem.output.shape)};
}

}  // namespace tilefold::cli

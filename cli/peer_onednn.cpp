#include <dlfcn.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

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

// oneDNN gives grouped weights an axis for the group.
View grouped(View weights, int64_t groups) {
  if (groups == 1) return weights;
  weights.shape[0] /= groups;
  weights.strides.insert(weights.strides.begin(), weights.strides[0] * weights.shape[0]);
  weights.shape.insert(weights.shape.begin(), groups);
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

// Throws dnnl::error if oneDNN refuses the problem.
dnnl::convolution_forward::primitive_desc choose_implementation(const Problem& problem,
                                                                PeerLayout layout) {
  Shape stride;
  Shape gaps;
  Shape before;
  Shape after;
  for (const ConvAxis& axis : problem.shape.axes) {
    stride.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    before.push_back(axis.padding);
    after.push_back(axis.padding_after());
  }
  const auto activations = layout == PeerLayout::its_choice ? any : channels_last;
  return {engine(),
          dnnl::prop_kind::forward_inference,
          dnnl::algorithm::convolution_auto,
          activations(problem.input.shape),
          any(grouped(problem.weights, problem.shape.groups).shape),
          problem.has_bias ? any({problem.shape.output_channels}) : Desc(),
          activations(problem.output.shape),
          stride,
          gaps,
          before,
          after,
          attributes_of(problem)};
}

// A primitive with all that it reads, in memory that is allocated as ours is.
class Primitive {
 public:
  Primitive(const Problem& problem, const Parameters& parameters,
            const dnnl::convolution_forward::primitive_desc& chosen)
      : convolution_(chosen) {
    bind(DNNL_ARG_WEIGHTS, grouped(parameters.weights.view(), problem.shape.groups),
         chosen.weights_desc());
    if (problem.has_bias) bind(DNNL_ARG_BIAS, parameters.bias.view(), chosen.bias_desc());
    for (size_t i = 0; i < problem.post_ops.size(); ++i) {
      const View& operand = parameters.operands[i].view();
      const int post_op = DNNL_ARG_ATTR_MULTIPLE_POST_OP(static_cast<int>(i));
      if (problem.post_ops[i].kind == TILEFOLD_POST_PRELU) {
        bind(post_op | DNNL_ARG_WEIGHTS, operand, channels_last(operand.shape));
      } else if (problem.post_ops[i].has_operand()) {
        const int argument = post_op | DNNL_ARG_SRC_1;
        bind(argument, operand, chosen.query_md(dnnl::query::exec_arg_md, argument));
      }
    }
    source_ = arguments_[DNNL_ARG_SRC] = {chosen.src_desc(), engine(), nullptr};
    destination_ = arguments_[DNNL_ARG_DST] = {chosen.dst_desc(), engine(), nullptr};
    for (const auto& [name, memory] : arguments_) c_arguments_.push_back({name, memory.get()});
  }

  // Through the C API, which spares the peer an allocation for each call.
  void run(float* input, float* output) {
    source_.set_data_handle(input);
    destination_.set_data_handle(output);
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(convolution_.get(), stream_.get(),
                               static_cast<int>(c_arguments_.size()), c_arguments_.data()),
        "oneDNN could not run the convolution");
    stream_.wait();
  }

  Array result(const Problem& problem, const ConvData& data) {
    const Array input = pack(data.input.view(), source_.get_desc());
    Array result(problem.output, Memory::aligned);
    const Array& start = data.old_output.view().data != nullptr ? data.old_output : result;
    const Array output = pack(start.view(), destination_.get_desc());
    run(input.view().data, output.view().data);
    reorder(destination_, {plain(result.view()), engine(), result.view().data});
    return result;
  }

 private:
  void reorder(dnnl::memory from, dnnl::memory to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
  }

  Array pack(const View& view, const Desc& desc) {
    Array packed(row_of(floats_in(desc)), Memory::aligned);
    reorder({plain(view), engine(), view.data}, {desc, engine(), packed.view().data});
    return packed;
  }

  void bind(int argument, const View& view, const Desc& desc) {
    arguments_[argument] = {desc, engine(), packed_.emplace_back(pack(view, desc)).view().data};
  }

  dnnl::stream stream_{engine()};
  dnnl::convolution_forward convolution_;
  std::vector<Array> packed_;
  Arguments arguments_;
  std::vector<dnnl_exec_arg_t> c_arguments_;
  dnnl::memory source_;
  dnnl::memory destination_;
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

std::optional<PeerLayer> make_peer_layer(const Problem& problem, const ConvData& data,
                                         PeerLayout layout) {
  dnnl::convolution_forward::primitive_desc chosen;
  try {
    chosen = choose_implementation(problem, layout);
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
  const auto primitive = std::make_shared<Primitive>(problem, data.parameters, chosen);
  return PeerLayer{
      .step = {chosen.impl_info_str(), floats_in(chosen.src_desc()), floats_in(chosen.dst_desc()),
               [primitive](float* input, float* output) { primitive->run(input, output); }},
      .output = primitive->result(problem, data),
      .channels_last = chosen.src_desc() == channels_last(problem.input.shape) &&
                       chosen.dst_desc() == channels_last(problem.output.shape)};
}

}  // namespace tilefold::cli

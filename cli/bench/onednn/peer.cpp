#include <dlfcn.h>

#include <map>
#include <unordered_map>

#include "api/inspect.hpp"
#include "cli/bench/onednn/problem.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

using namespace onednn;
using Arguments = std::unordered_map<int, dnnl::memory>;

// A oneDNN primitive with its weights and other constants, in memory that is allocated as ours is.
class Primitive {
 public:
  Primitive(const Problem& problem, const Parameters& parameters, const Choice& choice)
      : choice_(choice), primitive_(choice.own.get()) {
    const int32_t pass = problem.direction.pass;
    input_ = declare(pass == TILEFOLD_BACKWARD_DATA ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC);
    output_ = declare(pass == TILEFOLD_FORWARD ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST);
    if (choice.reads_input) saved_input_ = declare(DNNL_ARG_SRC);
    size_t post_ops = 0;
    for_each_layer(problem, parameters, [&](const Problem& layer, const Parameters& its, int flag) {
      if (layer.has_weights()) hold_weights(layer, its, flag);
      hold_attributes(layer, its, flag, post_ops);
      post_ops += layer.post_ops.size() + 1;
    });
    if (const Desc workspace = choice.own.workspace_desc(); !workspace.is_zero()) {
      hold(DNNL_ARG_WORKSPACE, {}, nullptr, workspace);
    }
    for (const auto& [name, memory] : arguments_) c_arguments_.push_back({name, memory.get()});
  }

  Desc input_desc() const { return input_.get_desc(); }
  Desc output_desc() const { return output_.get_desc(); }

  // This goes through the C API, which spares the peer an allocation for each call.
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
    if (problem.saves_input) fill_workspace(saved_input);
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

  // Copies a tensor into oneDNN's layout. If `data` is null, the copy is zeros.
  Array pack(const Format& format, void* data, const Desc& desc) {
    Array packed(row_of(desc.get_size(), TILEFOLD_U8), Memory::aligned);
    if (data != nullptr) {
      reorder({as_given(format), engine(), data}, {desc, engine(), packed.data()});
    }
    return packed;
  }

  void unpack(const dnnl::memory& from, const Format& format, void* data) {
    reorder(from, {as_given(format), engine(), data});
  }

  // Adds an argument without memory, in the given layout or else in the one that oneDNN chose.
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

  void hold_weights(const Problem& problem, const Parameters& parameters, int flag) {
    if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
      hold(DNNL_ARG_DIFF_WEIGHTS, {}, nullptr);
      if (problem.has_bias) hold(DNNL_ARG_DIFF_BIAS, {}, nullptr);
      return;
    }
    hold(flag | DNNL_ARG_WEIGHTS, peer_weights(problem), parameters.weights.data());
    if (problem.has_bias) hold(flag | DNNL_ARG_BIAS, problem.bias, parameters.bias.data());
  }

  void hold_attributes(const Problem& problem, const Parameters& parameters, int flag,
                       size_t first_post_op) {
    for (size_t i = 0; i < problem.post_ops.size(); ++i) {
      const Format& format = problem.operands[i];
      std::byte* const data = parameters.operands[i].data();
      const int post_op = DNNL_ARG_ATTR_MULTIPLE_POST_OP(static_cast<int>(first_post_op + i));
      if (problem.post_ops[i].kind == TILEFOLD_POST_PRELU) {
        hold(post_op | DNNL_ARG_WEIGHTS, format, data, channels_last(format));
      } else if (problem.post_ops[i].has_operand()) {
        hold(post_op | DNNL_ARG_SRC_1, format, data);
      }
    }
    for_each_quantized(problem, parameters.quantizers, flag,
                       [&](int argument, const Quantizer& values, int /*mask*/) {
                         hold_values(DNNL_ARG_ATTR_SCALES | argument, values.scales, TILEFOLD_F32);
                         hold_values(DNNL_ARG_ATTR_ZERO_POINTS | argument, values.zero_points,
                                     TILEFOLD_S32);
                       });
  }

  // Runs the forward pass, which fills the workspace that the backward one reads.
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
  // Setting the cap fails once oneDNN has generated code, but by then an earlier call has set it.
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

  // The function is looked up and not linked, since it must be that of oneDNN's OpenMP runtime.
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
  // oneDNN has no name for blocks without a spatial axis.
  if (problem.input.shape.size() == 2 && problem.input.block * problem.output.block > 1) {
    return std::nullopt;
  }
  Choice choice;
  try {
    choice = choose_implementation(problem, data.parameters, layout);
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
  if (!choice.own || (choice.layouts_are_given && layout == PeerLayout::channels_last))
    return std::nullopt;
  const auto primitive = std::make_shared<Primitive>(problem, data.parameters, choice);
  const Desc input = primitive->input_desc();
  const Desc output = primitive->output_desc();
  return PeerLayer{
      .step = make_step(problem, choice.own.impl_info_str(), input.get_size(), output.get_size(),
                        [primitive](const Activations& tensors) { primitive->run(tensors); }),
      .results = primitive->results(problem, data),
      .channels_last = choice.layouts_are_given || (input == channels_last(problem.input) &&
                                                    output == channels_last(problem.output))};
}

}  // namespace tilefold::cli

#include "api/verbose.hpp"

#include <unistd.h>

#include <algorithm>

namespace tilefold::impl::api {
namespace {

// A + would end a post-op or a scale.
std::string real_text(float value) {
  std::string text = to_text(value);
  std::erase(text, '+');
  return text;
}

std::string crossed(const std::array<int64_t, kMaxRank>& values, int rank) {
  std::string text;
  for (int axis = 0; axis < rank; ++axis) text += concat(axis > 0 ? "x" : "", values[axis]);
  return text;
}

// `entries` each start with a +.
std::string list_flag(const char* name, const std::string& entries) {
  return entries.empty() ? "" : concat(" --", name, "=", entries.substr(1));
}

bool is_dense(const Tensor& tensor, int innermost) {
  const Tensor dense = Tensor::dense(nullptr, tensor.shape, innermost);
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

// The nearest that has a name.
std::string tag_of(const Tensor& tensor) {
  if (tensor.block > 1) return concat("aBx", tensor.block, "b");
  return tensor.strides[1] == 1 ? "axb" : "abx";
}

// Empty if the tag says it all, or if the command could not take them.
std::string strides_text(const Tensor& tensor) {
  if (tensor.block > 1 || is_dense(tensor, tensor.strides[1] == 1 ? 1 : -1) ||
      std::ranges::min(tensor.strides) < 0 || overlaps_itself(tensor)) {
    return "";
  }
  return crossed(tensor.strides, tensor.shape.rank);
}

std::string layout_flags(const Tensor& input, const Tensor* weights, const Tensor& output) {
  const std::string strides =
      concat(strides_text(input), ":", weights != nullptr ? strides_text(*weights) : "", ":",
             strides_text(output));
  return concat(" --stag=", tag_of(input), weights != nullptr ? " --wtag=" + tag_of(*weights) : "",
                " --dtag=", tag_of(output), strides != "::" ? " --strides=" + strides : "");
}

// Bit n is set if the operand varies along the output's axis n.
int mask_of(const Shape& operand, int rank) {
  const int first = operand.rank == 1 ? 1 : rank - operand.rank;
  int mask = 0;
  for (int axis = 0; axis < operand.rank; ++axis) mask |= int{operand[axis] > 1} << (first + axis);
  return mask;
}

std::string post_op_flag(std::span<const conv::PostOpSetting> post_ops,
                         std::span<const Tensor> operands, int rank) {
  static constexpr std::array kUnary{
      "relu",        "clip",     "elu",  "gelu_erf", "gelu_tanh", "swish", "hardswish",
      "hardsigmoid", "logistic", "tanh", "mish",     "linear",    "abs",   "square",
      "sqrt",        "exp",      "log",  "sum",      "soft_relu", "pow",   "round"};
  static constexpr std::array kBinary{"add", "sub", "mul", "div", "min", "max"};
  std::string text;
  const Tensor* next = operands.data();
  for (const conv::PostOpSetting& op : post_ops) {
    if (op.kind == PostOpKind::sum) {
      text += concat("+sum:", real_text(op.alpha), ":", op.sum_zero_point);
      if (op.sum_type) text += concat(":", *op.sum_type);
    } else if (takes_operand(op.kind)) {
      const Tensor& operand = op.operand ? *op.operand : *next++;
      text += op.kind == PostOpKind::prelu
                  ? "+prelu"
                  : concat("+", kBinary.at(int(op.kind) - int(PostOpKind::add)), ":", operand.type);
      text += concat(":", mask_of(operand.shape, rank));
    } else {
      text += concat("+", kUnary.at(int(op.kind) - int(PostOpKind::relu)));
      if (op.alpha != 0 || op.beta != 0) {
        text += concat(":", real_text(op.alpha), ":", real_text(op.beta));
      }
    }
  }
  return list_flag("attr-post-ops", text);
}

// Values that are not common go along `axis`.
std::string quantization_flags(const Quantizations& all, int axis) {
  std::string scales;
  std::string zero_points;
  const auto add = [&](const char* name, const Quantization& one, int along) {
    const auto entry = [&](size_t count, const std::string& first) {
      if (count > 1) return concat("+", name, ":", 1 << along);
      return count == 1 ? concat("+", name, ":common:", first) : "";
    };
    scales += entry(one.scales.size(), real_text(one.scale(0)));
    zero_points += entry(one.zero_points.size(), to_text(one.zero_point(0)));
  };
  add("src", all.input, axis);
  add("wei", all.weights, 0);
  add("dst", all.output, axis);
  return list_flag("attr-scales", scales) + list_flag("attr-zero-points", zero_points);
}

// The letter of a spatial axis of that shape.
std::string axis_letter(const Shape& shape, int axis) {
  return {"dhw"[kMaxRank - shape.rank + axis]};
}

std::string axis_words(const Shape& input, const Shape& output, int axis, int64_t taps,
                       int64_t stride, int64_t dilation, int64_t padding) {
  const std::string x = axis_letter(input, axis);
  return concat("_i", x, input[axis + 2], "o", x, output[axis + 2], "k", x, taps, "s", x, stride,
                "d", x, dilation - 1, "p", x, padding);
}

std::string conv_flags(const conv::Settings& settings, const char* direction, const Tensor& input,
                       const Tensor& weights, const std::optional<Tensor>& bias,
                       const Tensor& output) {
  static constexpr std::array kAlgorithms{"", " --alg=direct", " --alg=wino"};
  return concat(settings.transposed ? "--deconv" : "--conv", " --dir=", direction,
                " --dt=", input.type, ":", weights.type, ":", output.type,
                bias && bias->type != Type::f32 ? concat(" --bia-dt=", bias->type) : "",
                kAlgorithms.at(int(settings.algorithm)));
}

std::string conv_descriptor(const conv::Settings& settings, const Shape& input,
                            const Shape& weights, const Shape& output) {
  std::string text =
      concat(" g", settings.groups, "mb", input[0], "_ic", input[1], "oc", output[1]);
  for (int axis = 0; axis < input.rank - 2; ++axis) {
    const int64_t taps = weights[axis + 2];
    const int64_t stride = settings.stride[axis];
    int64_t padding = settings.padding_before[axis];
    if (settings.same_padding) {
      const int64_t last = (output[axis + 2] - 1) * stride + (taps - 1) * settings.dilation[axis];
      padding = std::max<int64_t>(last + 1 - input[axis + 2], 0) / 2;
    }
    text += axis_words(input, output, axis, taps, stride, settings.dilation[axis], padding);
  }
  return text;
}

const char* direction_of(Pass pass, bool has_bias) {
  if (pass == Pass::backward_data) return "BWD_D";
  if (pass == Pass::backward_weights) return has_bias ? "BWD_WB" : "BWD_W";
  return has_bias ? "FWD_B" : "FWD_I";
}

}  // namespace

std::string words_of(const ConvRecipe& recipe, const conv::Call& call) {
  const auto& [weights, bias, settings] = recipe;
  return conv_flags(settings, direction_of(Pass::forward, bias.has_value()), call.input, weights,
                    bias, call.output) +
         layout_flags(call.input, nullptr, call.output) + quantization_flags(call.quantization, 1) +
         post_op_flag(settings.post_ops, call.operands, call.input.shape.rank) +
         conv_descriptor(settings, call.input.shape, weights.shape, call.output.shape);
}

std::string words_of(const conv::Settings& settings, const conv::TrainingCall& call) {
  return conv_flags(settings, direction_of(call.pass, call.bias.has_value()), call.input,
                    call.weights, call.bias, call.output) +
         (call.pass == Pass::forward ? " --training" : "") +
         layout_flags(call.input, &call.weights, call.output) +
         conv_descriptor(settings, call.input.shape, call.weights.shape, call.output.shape);
}

std::string words_of(const lrn::Settings& settings, const lrn::Call& call) {
  const Shape& shape = call.input.shape;
  std::string text =
      concat("--lrn --dir=", direction_of(call.pass, false), " --dt=", call.input.type,
             settings.region == lrn::Region::within_channel ? " --alg=within" : "",
             " --tag=", tag_of(call.input), " mb", shape[0], "ic", shape[1]);
  for (int axis = 0; axis < shape.rank - 2; ++axis) {
    text += concat("i", axis_letter(shape, axis), shape[axis + 2]);
  }
  return concat(text, "_ls", settings.window, "alpha", real_text(settings.alpha), "beta",
                real_text(settings.beta), "k", real_text(settings.k));
}

std::string words_of(const PoolRecipe& recipe, const pool::Call& call) {
  static constexpr std::array kKinds{"max", "avg_np", "avg_p"};
  const pool::Settings& settings = recipe.settings;
  const Tensor& input = call.grad_output ? call.result : call.input;
  const Tensor& output = call.grad_output ? *call.grad_output : call.result;
  std::string text =
      concat("--pool --dir=", direction_of(call.pass, false), " --dt=", input.type, ":",
             output.type, " --alg=", kKinds.at(int(settings.kind)), " --tag=", tag_of(input),
             post_op_flag(recipe.post_ops, call.operands, input.shape.rank), " mb", input.shape[0],
             "ic", input.shape[1]);
  for (int axis = 0; axis < input.shape.rank - 2; ++axis) {
    const bool whole = settings.window[axis] == pool::kWholeAxis;
    text += axis_words(
        input.shape, output.shape, axis, whole ? input.shape[axis + 2] : settings.window[axis],
        whole ? 1 : settings.stride[axis], settings.dilation[axis], settings.padding_before[axis]);
  }
  return text;
}

std::string words_of(const reorder::Call& call) {
  const Shape& shape = call.input.shape;
  return concat("--reorder --sdt=", call.input.type, " --ddt=", call.output.type,
                layout_flags(call.input, nullptr, call.output),
                quantization_flags(call.quantization, call.axis), " ",
                shape.rank > 0 ? crossed(shape.extents, shape.rank) : "1");
}

// In one write, so that lines of different threads stay whole.
void log_run(const std::string& words, int workers, std::chrono::nanoseconds time) {
  const std::string line = concat("tilefold_verbose: --threads=", workers, " ", words, " # ",
                                  static_cast<float>(time.count()) / 1e6F, " ms\n");
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace tilefold::impl::api

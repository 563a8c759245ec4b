#include "ops/core/command_line.hpp"

#include <algorithm>

namespace tilefold::impl {
namespace {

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

// Spells a tensor's strides. Gives nothing if its tag implies them, or if the command cannot take
// them.
std::string strides_text(const Tensor& tensor) {
  if (tensor.block > 1 || is_dense(tensor, tensor.strides[1] == 1 ? 1 : -1) ||
      std::ranges::min(tensor.strides) < 0 || overlaps_itself(tensor)) {
    return "";
  }
  return crossed(tensor.strides, tensor.shape.rank);
}

// Gives a mask in which bit n is set if the operand varies along the output's axis n.
int mask_of(const Shape& operand, int rank) {
  const int first = operand.rank == 1 ? 1 : rank - operand.rank;
  int mask = 0;
  for (int axis = 0; axis < operand.rank; ++axis) mask |= int{operand[axis] > 1} << (first + axis);
  return mask;
}

}  // namespace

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

std::string tag_of(const Tensor& tensor) {
  if (tensor.block > 1) return concat("aBx", tensor.block, "b");
  return tensor.strides[1] == 1 ? "axb" : "abx";
}

std::string layout_flags(const Tensor& input, const Tensor* weights, const Tensor& output) {
  const std::string strides =
      concat(strides_text(input), ":", weights != nullptr ? strides_text(*weights) : "", ":",
             strides_text(output));
  return concat(" --stag=", tag_of(input), weights != nullptr ? " --wtag=" + tag_of(*weights) : "",
                " --dtag=", tag_of(output), strides != "::" ? " --strides=" + strides : "");
}

std::string post_op_flag(std::span<const PostOpSetting> post_ops, std::span<const Tensor> operands,
                         int rank) {
  std::string text;
  const Tensor* next = operands.data();
  for (const PostOpSetting& op : post_ops) {
    text += concat("+", row_of(op.kind)->name);
    if (op.kind == PostOpKind::sum) {
      text += concat(":", real_text(op.alpha), ":", op.sum_zero_point);
      if (op.sum_type) text += concat(":", *op.sum_type);
    } else if (takes_operand(op.kind)) {
      const Tensor& operand = op.operand ? *op.operand : *next++;
      if (op.kind != PostOpKind::prelu) text += concat(":", operand.type);
      text += concat(":", mask_of(operand.shape, rank));
    } else if (op.alpha != 0 || op.beta != 0) {
      text += concat(":", real_text(op.alpha), ":", real_text(op.beta));
    }
  }
  return list_flag("attr-post-ops", text);
}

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

std::string axis_letter(const Shape& shape, int axis) {
  return {"dhw"[kMaxRank - shape.rank + axis]};
}

std::string axis_descriptor(const Shape& input, const Shape& output, int axis, int64_t taps,
                            int64_t stride, int64_t dilation, int64_t padding) {
  const std::string x = axis_letter(input, axis);
  return concat("_i", x, input[axis + 2], "o", x, output[axis + 2], "k", x, taps, "s", x, stride,
                "d", x, dilation - 1, "p", x, padding);
}

const char* direction_of(Pass pass, bool has_bias) {
  if (pass == Pass::backward_data) return "BWD_D";
  if (pass == Pass::backward_weights) return has_bias ? "BWD_WB" : "BWD_W";
  return has_bias ? "FWD_B" : "FWD_I";
}

}  // namespace tilefold::impl

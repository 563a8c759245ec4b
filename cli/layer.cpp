#include "cli/layer.hpp"

#include <algorithm>
#include <optional>

namespace tilefold::cli {
namespace {

// The library has no negative padding. Where a descriptor has it, the input is cropped instead.
struct Window {
  int64_t first = 0;
  int64_t extent = 0;
  int64_t before = 0;
  int64_t after = 0;
};

Window window_of(const ConvAxis& axis) {
  const int64_t first = std::max<int64_t>(-axis.padding, 0);
  const int64_t after = axis.padding_after();
  // Less than a stride may be left unread without changing the output's size.
  const int64_t unread = after <= -axis.stride ? -after : 0;
  return {first, axis.input - first - unread, axis.padding + first, std::max<int64_t>(after, 0)};
}

ConstTensor tensor_of(const View& view) { return {view.data, view.shape, view.strides}; }

ConstTensor cropped_input(const Problem& problem) {
  View input = problem.input;
  for (size_t i = 0; i < problem.shape.axes.size(); ++i) {
    input.shape[i + 2] = window_of(problem.shape.axes[i]).extent;
  }
  return tensor_of(input);
}

Conv make_conv(const Problem& problem, const Parameters& parameters) {
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
  for (const ConvAxis& axis : problem.shape.axes) {
    stride.push_back(axis.stride);
    dilation.push_back(axis.dilation);
    before.push_back(window_of(axis).before);
    after.push_back(window_of(axis).after);
  }
  ConvOptions options{.stride = stride,
                      .padding = Padding::sides(before, after),
                      .dilation = dilation,
                      .groups = problem.shape.groups,
                      .algorithm = static_cast<Algorithm>(problem.algorithm)};
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    Operand operand;
    if (operand_is_held(op)) {
      const float* const data = parameters.operands[i].view().data;
      operand = op.mask == 0 ? Operand(*data) : ConstTensor(data, {problem.shape.output_channels});
    }
    options.post_ops.push_back({op.kind, op.alpha, op.beta, operand});
  }
  std::optional<ConstTensor> bias;
  if (problem.has_bias) bias = tensor_of(parameters.bias.view());
  return {tensor_of(parameters.weights.view()), bias, options};
}

}  // namespace

Layer::Layer(const Problem& problem, const Parameters& parameters)
    : conv_(make_conv(problem, parameters)),
      input_(cropped_input(problem)),
      output_(tensor_of(problem.output)),
      operands_(parameters.operands) {
  for (size_t i = 0; i < problem.shape.axes.size(); ++i) {
    input_offset_ += window_of(problem.shape.axes[i]).first * problem.input.strides[i + 2];
  }
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    if (!problem.post_ops[i].has_operand() || operand_is_held(problem.post_ops[i])) continue;
    const View& layout = problem.operands[i];
    call_operands_.emplace_back(operands_[i].view().data, layout.shape, layout.strides);
  }
}

inspect::Explanation Layer::explain() const {
  tilefold_call c_call = tilefold_call_init();
  c_call.operands = call_operands_.empty() ? nullptr : call_operands_.front().c_tensor();
  c_call.operand_count = call_operands_.size();
  return inspect::explain(conv_.c_conv(), input_.c_tensor(), output_.c_tensor(), &c_call);
}

void Layer::run(const float* input, float* output, std::span<std::byte> scratch) const {
  conv_(ConstTensor(input + input_offset_, input_.shape(), input_.strides()),
        Tensor(output, output_.shape(), output_.strides()), call(scratch));
}

}  // namespace tilefold::cli

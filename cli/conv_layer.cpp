#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cli/layer.hpp"

namespace tilefold::cli {
namespace {

// An axis as the library takes it, which has no negative padding. Where a descriptor has that, the
// input is cropped instead, or a transposed output is padded.
struct Window {
  int64_t first = 0;
  int64_t extent = 0;
  int64_t before = 0;
  int64_t after = 0;
  int64_t output_padding = 0;
};

Window window_of(const ConvAxis& axis, bool transposed) {
  if (transposed) {
    // As in PyTorch where it can be: the same crop at both ends, and the rest as output padding.
    const int64_t after = axis.swapped().padding_after();
    const int64_t longer =
        std::clamp<int64_t>(axis.padding - after, 0, std::max(axis.stride, axis.dilation) - 1);
    return {0, axis.input, axis.padding, after + longer, longer};
  }
  const int64_t first = std::max<int64_t>(-axis.padding, 0);
  const int64_t after = axis.padding_after();
  // Less than a stride may be left unread without changing the output's size.
  const int64_t unread = after <= -axis.stride ? -after : 0;
  return {first, axis.input - first - unread, axis.padding + first, std::max<int64_t>(after, 0)};
}

// The part of a problem's input that the library is given.
class CroppedInput {
 public:
  explicit CroppedInput(const Problem& problem) : layout_(tensor_of(problem.input)) {
    View part = problem.input;
    for (size_t axis = 2; axis < part.shape.size(); ++axis) {
      const Window window = window_of(problem.shape.axes[axis - 2], problem.shape.transposed);
      const auto cut = [&](int64_t first, int64_t end) {
        part.shape[axis] = end - first;
        if (end > first) margins_.emplace_back(offset_ + first * part.strides[axis], part);
      };
      cut(0, window.first);
      cut(window.first + window.extent, problem.input.shape[axis]);
      part.shape[axis] = window.extent;
      offset_ += window.first * part.strides[axis];
    }
    layout_ = tensor_of(part);
  }

  const ConstTensor& layout() const { return layout_; }
  Tensor of(float* whole) const { return with_data(layout_, whole + offset_); }

  void zero_the_rest(float* whole) const {
    for (const auto& [offset, layout] : margins_) {
      View margin = layout;
      margin.data = whole + offset;
      for_each_index(margin.shape, [&](const Index& index) { margin[index] = 0; });
    }
  }

 private:
  ConstTensor layout_;
  int64_t offset_ = 0;
  std::vector<std::pair<int64_t, View>> margins_;  // Each with its offset.
};

ConvOptions options_of(const Problem& problem, const Parameters& parameters) {
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
  Shape output_padding;
  for (const ConvAxis& axis : problem.shape.axes) {
    const Window window = window_of(axis, problem.shape.transposed);
    stride.push_back(axis.stride);
    dilation.push_back(axis.dilation);
    before.push_back(window.before);
    after.push_back(window.after);
    output_padding.push_back(window.output_padding);
  }
  ConvOptions options{.stride = stride,
                      .padding = Padding::sides(before, after),
                      .dilation = dilation,
                      .groups = problem.shape.groups,
                      .transposed = problem.shape.transposed,
                      .output_padding = output_padding,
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
  return options;
}

std::optional<Tensor> bias_of(const Problem& problem, const Parameters& parameters) {
  return problem.has_bias ? std::optional(tensor_of(parameters.bias.view())) : std::nullopt;
}

class InferenceLayer : public Layer {
 public:
  InferenceLayer(const Problem& problem, const Parameters& parameters)
      : conv_(tensor_of(parameters.weights.view()), bias_of(problem, parameters),
              options_of(problem, parameters)),
        input_(problem),
        output_(tensor_of(problem.output)),
        operands_(parameters.operands) {
    for (size_t i = 0; i < problem.post_ops.size(); ++i) {
      if (!problem.post_ops[i].has_operand() || operand_is_held(problem.post_ops[i])) continue;
      const View& layout = problem.operands[i];
      call_operands_.emplace_back(operands_[i].view().data, layout.shape, layout.strides);
    }
  }

  inspect::Explanation explain() const override {
    return inspect::explain(conv_.c_conv(), input_.layout().c_tensor(), output_.c_tensor(),
                            detail::CCall({call_operands_}).get());
  }

  size_t scratch_bytes() const override {
    return conv_.scratch_bytes(input_.layout(), output_, {call_operands_});
  }

  void prepare() const override { conv_.prepare(input_.layout(), output_, {call_operands_}); }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    conv_(input_.of(tensors.input), with_data(output_, tensors.output), {call_operands_, scratch});
  }

 private:
  Conv conv_;
  CroppedInput input_;
  ConstTensor output_;           // No data.
  std::vector<Array> operands_;  // Keeps the memory of the views below.
  std::vector<ConstTensor> call_operands_;
};

class TrainingLayer : public Layer {
 public:
  TrainingLayer(const Problem& problem, const Parameters& parameters)
      : conv_(problem.weights.shape, options_of(problem, parameters)),
        pass_(static_cast<Pass>(problem.direction.pass)),
        input_(problem),
        output_(tensor_of(problem.output)),
        parameters_(parameters),
        weights_(tensor_of(parameters.weights.view())),
        bias_(bias_of(problem, parameters)) {}

  inspect::Explanation explain() const override {
    const tilefold_call call = tilefold_call_init();
    return inspect::explain(conv_.c_conv(), static_cast<int32_t>(pass_), input_.layout().c_tensor(),
                            weights_.c_tensor(), detail::c_tensor(bias_), output_.c_tensor(),
                            &call);
  }

  size_t scratch_bytes() const override {
    return conv_.scratch_bytes(pass_, input_.layout(), weights_, bias_, output_);
  }

  void prepare() const override { conv_.prepare(pass_, input_.layout(), weights_, bias_, output_); }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    const Tensor input = input_.of(tensors.input);
    const Tensor output = with_data(output_, tensors.output);
    const Call call{.scratch = scratch};
    if (pass_ == Pass::forward) {
      conv_.forward(input, weights_, bias_, output, call);
    } else if (pass_ == Pass::backward_weights) {
      conv_.backward_weights(output, input, weights_, bias_, call);
    } else {
      conv_.backward_data(output, weights_, input, call);
      input_.zero_the_rest(tensors.input);
    }
  }

 private:
  TrainingConv conv_;
  Pass pass_;
  CroppedInput input_;
  ConstTensor output_;     // No data.
  Parameters parameters_;  // Keeps the memory of the views below.
  Tensor weights_;
  std::optional<Tensor> bias_;
};

}  // namespace

std::unique_ptr<Layer> make_conv_layer(const Problem& problem, const Parameters& parameters) {
  if (problem.training) return std::make_unique<TrainingLayer>(problem, parameters);
  return std::make_unique<InferenceLayer>(problem, parameters);
}

}  // namespace tilefold::cli

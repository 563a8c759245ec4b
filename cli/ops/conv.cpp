#include <optional>

#include "cli/ops/core/cropped_input.hpp"
#include "cli/ops/core/layer.hpp"

namespace tilefold::cli {
namespace {

ConvOptions options_of(const Problem& problem, const Parameters& parameters) {
  const WindowOptions window(problem.shape);
  return {.stride = window.stride,
          .padding = Padding::sides(window.before, window.after),
          .dilation = window.dilation,
          .groups = problem.shape.groups,
          .transposed = problem.shape.transposed,
          .output_padding = window.output_padding,
          .algorithm = static_cast<Algorithm>(problem.algorithm),
          .post_ops = post_ops_of(problem, parameters)};
}

std::optional<Tensor> bias_of(const Problem& problem, const Parameters& parameters) {
  return problem.has_bias ? std::optional(tensor_of(parameters.bias)) : std::nullopt;
}

class InferenceLayer : public Layer {
 public:
  InferenceLayer(const Problem& problem, const Parameters& parameters)
      : conv_(tensor_of(parameters.weights), bias_of(problem, parameters),
              options_of(problem, parameters)),
        input_(problem),
        output_(tensor_of(problem.output)),
        extras_(problem, parameters) {}

  size_t scratch_bytes() const override {
    return conv_.scratch_bytes(input_.layout(), output_, extras_.call());
  }

  void prepare() const override { conv_.prepare(input_.layout(), output_, extras_.call()); }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    conv_(input_.of(tensors.input), with_data(output_, tensors.output), extras_.call(scratch));
  }

 private:
  Conv conv_;
  CroppedInput input_;
  ConstTensor output_;  // No data.
  CallExtras extras_;
};

class TrainingLayer : public Layer {
 public:
  TrainingLayer(const Problem& problem, const Parameters& parameters)
      : conv_(problem.weights.shape, options_of(problem, parameters)),
        pass_(static_cast<Pass>(problem.direction.pass)),
        input_(problem),
        output_(tensor_of(problem.output)),
        parameters_(parameters),
        weights_(tensor_of(parameters.weights)),
        bias_(bias_of(problem, parameters)) {}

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

// Convolution. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <limits>
#include <vector>

#include "tilefold/cpp/axes.hpp"
#include "tilefold/cpp/layer.hpp"
#include "tilefold/cpp/post_ops.hpp"

namespace tilefold {

enum class Algorithm {
  automatic = TILEFOLD_ALGORITHM_AUTO,
  direct = TILEFOLD_ALGORITHM_DIRECT,
  winograd = TILEFOLD_ALGORITHM_WINOGRAD
};

/// tilefold_conv_options describes each of these.
struct ConvOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool transposed = false;
  PerAxis output_padding = 0;
  Algorithm algorithm = Algorithm::automatic;
  std::vector<PostOp> post_ops{};
  size_t max_packed_bytes = std::numeric_limits<size_t>::max();
};

namespace detail {

// Holds the C form of ConvOptions, and all that it points to. It therefore cannot be moved.
class CConvOptions {
 public:
  CConvOptions(const ConvOptions& options, size_t rank) : post_ops_(options.post_ops) {
    spread("stride", options.stride, rank, options_.stride);
    spread("dilation", options.dilation, rank, options_.dilation);
    spread("padding", options.padding.before_, rank, options_.padding_before);
    spread("padding", options.padding.after_, rank, options_.padding_after);
    spread("output_padding", options.output_padding, rank, options_.output_padding);
    options_.padding_mode = options.padding.mode_;
    options_.groups = options.groups;
    options_.transposed = options.transposed ? 1 : 0;
    options_.algorithm = static_cast<int32_t>(options.algorithm);
    options_.max_packed_bytes = options.max_packed_bytes;
    options_.post_ops = post_ops_.data();
    options_.post_op_count = post_ops_.size();
  }

  const tilefold_conv_options* get() const { return &options_; }

 private:
  // Writes an option's value for each spatial axis. `rank` is that of the weights.
  static void spread(const char* name, const PerAxis& option, size_t rank, int64_t* axes) {
    const Dims& values = option.values_;
    if (rank < 3) return;  // The library reports the weights' rank.
    if (values.size() != 1 && values.size() != rank - 2) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, std::string("conv: ") + name + " has " +
                                                 std::to_string(values.size()) +
                                                 " entries, but the weights have " +
                                                 std::to_string(rank - 2) + " spatial axes");
    }
    for (size_t axis = 0; axis < rank - 2; ++axis) axes[axis] = values[axis % values.size()];
  }

  tilefold_conv_options options_ = tilefold_conv_options_init();
  CPostOps post_ops_;
};

}  // namespace detail

/// A convolution that holds its weights, and runs at any batch and image size. Many threads may use
/// one at once.
class Conv {
 public:
  explicit Conv(const ConstTensor& weights, const ConvOptions& options = {})
      : Conv(weights, std::nullopt, options) {}

  Conv(const ConstTensor& weights, const std::optional<ConstTensor>& bias,
       const ConvOptions& options)
      : conv_(tilefold_conv_create, weights, bias,
              detail::CConvOptions(options, weights.shape().size()).get()) {}

  Conv(const ConstTensor& weights, const ConstTensor& bias, const ConvOptions& options = {})
      : Conv(weights, std::optional(bias), options) {}

  Dims output_shape(const Dims& input_shape) const {
    return detail::output_shape(tilefold_conv_output_shape, c_conv(), input_shape);
  }

  void operator()(const ConstTensor& input, const Tensor& output, const Call& call = {}) const {
    detail::call_c(tilefold_conv_run, c_conv(), input, output, call);
  }

  /// After this, a call with the same shapes, strides and worker count allocates nothing.
  void prepare(const ConstTensor& input, const ConstTensor& output, const Call& call = {}) const {
    detail::call_c(tilefold_conv_prepare, c_conv(), input, output, call);
  }

  size_t scratch_bytes(const ConstTensor& input, const ConstTensor& output,
                       const Call& call = {}) const {
    return detail::result_of_c<size_t>(tilefold_conv_scratch_bytes, c_conv(), input, output, call);
  }

  /// Replaces the weights, and the bias if one is given. Plans are kept. No other call may use the
  /// layer meanwhile.
  void set_weights(const ConstTensor& weights, const std::optional<ConstTensor>& bias = {},
                   const Call& call = {}) {
    detail::call_c(tilefold_conv_set_weights, conv_.get(), weights, bias, call);
  }

  const tilefold_conv* c_conv() const { return conv_.get(); }

 private:
  detail::Handle<tilefold_conv, tilefold_conv_destroy> conv_;
};

/// A convolution and its gradients, for weights that change at every step and so come with each
/// call. Many threads may use one at once.
class TrainingConv {
 public:
  explicit TrainingConv(const Dims& weight_shape, const ConvOptions& options = {})
      : conv_(tilefold_training_conv_create, static_cast<int32_t>(weight_shape.size()),
              weight_shape.begin(), detail::CConvOptions(options, weight_shape.size()).get()) {}

  Dims output_shape(const Dims& input_shape) const {
    return detail::output_shape(tilefold_training_conv_output_shape, c_conv(), input_shape);
  }

  void forward(const ConstTensor& input, const ConstTensor& weights,
               const std::optional<ConstTensor>& bias, const Tensor& output,
               const Call& call = {}) const {
    detail::call_c(tilefold_training_conv_run, c_conv(), Pass::forward, input, weights, bias,
                   output, call);
  }

  void backward_data(const ConstTensor& grad_output, const ConstTensor& weights,
                     const Tensor& grad_input, const Call& call = {}) const {
    detail::call_c(tilefold_training_conv_run, c_conv(), Pass::backward_data, grad_input, weights,
                   nullptr, grad_output, call);
  }

  void backward_weights(const ConstTensor& grad_output, const ConstTensor& input,
                        const Tensor& grad_weights, const std::optional<Tensor>& grad_bias = {},
                        const Call& call = {}) const {
    detail::call_c(tilefold_training_conv_run, c_conv(), Pass::backward_weights, input,
                   grad_weights, grad_bias, grad_output, call);
  }

  /// These two take each tensor, or its gradient, in the place that it has in `forward`.
  void prepare(Pass pass, const ConstTensor& input, const ConstTensor& weights,
               const std::optional<ConstTensor>& bias, const ConstTensor& output,
               const Call& call = {}) const {
    detail::call_c(tilefold_training_conv_prepare, c_conv(), pass, input, weights, bias, output,
                   call);
  }

  size_t scratch_bytes(Pass pass, const ConstTensor& input, const ConstTensor& weights,
                       const std::optional<ConstTensor>& bias, const ConstTensor& output,
                       const Call& call = {}) const {
    return detail::result_of_c<size_t>(tilefold_training_conv_scratch_bytes, c_conv(), pass, input,
                                       weights, bias, output, call);
  }

  const tilefold_training_conv* c_conv() const { return conv_.get(); }

 private:
  detail::Handle<tilefold_training_conv, tilefold_training_conv_destroy> conv_;
};

}  // namespace tilefold

// Tilefold's C++20 API: a header-only layer over the C ABI, whose header states the contracts.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {

/// The one exception that Tilefold throws.
class Error : public std::runtime_error {
 public:
  Error(tilefold_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  tilefold_status status() const noexcept { return status_; }

 private:
  tilefold_status status_;
};

namespace detail {
class CCall;
class CConvOptions;

inline void check(tilefold_status status) {
  if (status != TILEFOLD_OK) throw Error(status, tilefold_last_error());
}
}  // namespace detail

inline std::string_view version() { return tilefold_version(); }
inline std::string_view isa() {
  const char* name = "";
  detail::check(tilefold_get_isa(&name));
  return name;
}
inline void set_num_threads(int count) { detail::check(tilefold_set_num_threads(count)); }
inline int get_num_threads() { return tilefold_get_num_threads(); }

/// A shape or its strides, held without allocating.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  template <std::convertible_to<std::span<const int64_t>> Range>
  Dims(const Range& values) : Dims(std::span<const int64_t>(values)) {}
  Dims(std::span<const int64_t> values) : size_(values.size()) {
    if (size_ > values_.size()) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, "a tensor has at most " +
                                                 std::to_string(values_.size()) +
                                                 " dimensions, but got " + std::to_string(size_));
    }
    std::copy(values.begin(), values.end(), values_.begin());
  }

  size_t size() const { return size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  bool operator==(const Dims&) const = default;

  /// The number of elements in a tensor of this shape.
  size_t product() const {
    size_t count = 1;
    for (const int64_t extent : *this) count *= static_cast<size_t>(extent);
    return count;
  }

 private:
  std::array<int64_t, TILEFOLD_MAX_RANK> values_{};
  size_t size_ = 0;
};

enum class Layout {
  channels_first = TILEFOLD_CHANNELS_FIRST,
  channels_last = TILEFOLD_CHANNELS_LAST
};

/// A view of memory that is only read. The shape is (N, C, spatial...) whatever the layout.
class ConstTensor {
 public:
  ConstTensor(const float* data, const Dims& shape, Layout layout = Layout::channels_first)
      : view_(tilefold_tensor_init(data, TILEFOLD_F32, static_cast<int32_t>(shape.size()),
                                   shape.begin(), static_cast<int32_t>(layout))) {}

  /// Strides count elements.
  ConstTensor(const float* data, const Dims& shape, const Dims& strides)
      : ConstTensor(data, shape) {
    if (strides.size() != shape.size()) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, "a tensor of " + std::to_string(shape.size()) +
                                                 " dimensions needs as many strides, but got " +
                                                 std::to_string(strides.size()));
    }
    std::copy(strides.begin(), strides.end(), std::begin(view_.strides));
  }

  Dims shape() const { return std::span(view_.shape).first(static_cast<size_t>(view_.rank)); }
  Dims strides() const { return std::span(view_.strides).first(static_cast<size_t>(view_.rank)); }
  const tilefold_tensor* c_tensor() const { return &view_; }

 private:
  tilefold_tensor view_;
};

/// A view of memory that may be written.
class Tensor : public ConstTensor {
 public:
  // NOLINTBEGIN(readability-non-const-parameter): refusing const data is this class's purpose.
  Tensor(float* data, const Dims& shape, Layout layout = Layout::channels_first)
      : ConstTensor(data, shape, layout) {}
  Tensor(float* data, const Dims& shape, const Dims& strides) : ConstTensor(data, shape, strides) {}
  // NOLINTEND(readability-non-const-parameter)
};

/// The second argument of a post-op: a scalar, a tensor that the layer copies, or by default a
/// tensor that comes with each call.
class Operand {
 public:
  Operand() = default;
  Operand(float scalar) : scalar_(scalar) {}
  Operand(const ConstTensor& tensor) : tensor_(tensor) {}
  Operand(const Tensor& tensor) : tensor_(tensor) {}

 private:
  friend class detail::CConvOptions;
  std::optional<float> scalar_;
  std::optional<ConstTensor> tensor_;
};

/// One step after the bias. Parameters default as in PyTorch.
struct PostOp {
  int32_t kind = 0;
  float alpha = 0;
  float beta = 0;
  Operand operand{};

  static PostOp relu(float negative_slope = 0) { return {TILEFOLD_POST_RELU, negative_slope}; }
  static PostOp clip(float low, float high) { return {TILEFOLD_POST_CLIP, low, high}; }
  static PostOp elu(float alpha = 1) { return {TILEFOLD_POST_ELU, alpha}; }
  static PostOp gelu_erf() { return {TILEFOLD_POST_GELU_ERF}; }
  static PostOp gelu_tanh() { return {TILEFOLD_POST_GELU_TANH}; }
  static PostOp swish(float alpha = 1) { return {TILEFOLD_POST_SWISH, alpha}; }
  static PostOp hardswish(float alpha = 1.0F / 6, float beta = 0.5F) {
    return {TILEFOLD_POST_HARDSWISH, alpha, beta};
  }
  static PostOp hardsigmoid(float alpha = 1.0F / 6, float beta = 0.5F) {
    return {TILEFOLD_POST_HARDSIGMOID, alpha, beta};
  }
  static PostOp logistic() { return {TILEFOLD_POST_LOGISTIC}; }
  static PostOp tanh() { return {TILEFOLD_POST_TANH}; }
  static PostOp mish() { return {TILEFOLD_POST_MISH}; }
  static PostOp linear(float alpha, float beta = 0) { return {TILEFOLD_POST_LINEAR, alpha, beta}; }
  static PostOp abs() { return {TILEFOLD_POST_ABS}; }
  static PostOp square() { return {TILEFOLD_POST_SQUARE}; }
  static PostOp sqrt() { return {TILEFOLD_POST_SQRT}; }
  static PostOp exp() { return {TILEFOLD_POST_EXP}; }
  static PostOp log() { return {TILEFOLD_POST_LOG}; }
  static PostOp sum(float scale = 1) { return {TILEFOLD_POST_SUM, scale}; }
  static PostOp add(const Operand& y = {}) { return {TILEFOLD_POST_ADD, 0, 0, y}; }
  static PostOp sub(const Operand& y = {}) { return {TILEFOLD_POST_SUB, 0, 0, y}; }
  static PostOp mul(const Operand& y = {}) { return {TILEFOLD_POST_MUL, 0, 0, y}; }
  static PostOp div(const Operand& y = {}) { return {TILEFOLD_POST_DIV, 0, 0, y}; }
  static PostOp min(const Operand& y = {}) { return {TILEFOLD_POST_MIN, 0, 0, y}; }
  static PostOp max(const Operand& y = {}) { return {TILEFOLD_POST_MAX, 0, 0, y}; }
  static PostOp prelu(const Operand& slope = {}) { return {TILEFOLD_POST_PRELU, 0, 0, slope}; }
};

/// One value for all spatial axes, or one for each, outermost first.
class PerAxis {
 public:
  PerAxis(int64_t value) : values_{value} {}
  PerAxis(std::initializer_list<int64_t> values) : values_(values) {}
  template <std::convertible_to<Dims> Range>
  PerAxis(const Range& values) : values_(values) {}

 private:
  friend class detail::CConvOptions;
  Dims values_;
};

class Padding {
 public:
  Padding(int64_t both_sides) : before_(both_sides), after_(both_sides) {}
  Padding(std::initializer_list<int64_t> both_sides) : before_(both_sides), after_(both_sides) {}

  template <std::convertible_to<Dims> Range>
  Padding(const Range& both_sides) : before_(both_sides), after_(both_sides) {}

  static Padding sides(const PerAxis& before, const PerAxis& after) {
    Padding padding = 0;
    padding.before_ = before;
    padding.after_ = after;
    return padding;
  }

  /// The output is ceil(input / stride) long; an odd total puts the extra padding after.
  static Padding same() {
    Padding padding = 0;
    padding.mode_ = TILEFOLD_PADDING_SAME;
    return padding;
  }

 private:
  friend class detail::CConvOptions;
  PerAxis before_;
  PerAxis after_;
  int32_t mode_ = TILEFOLD_PADDING_EXPLICIT;
};

enum class Algorithm {
  automatic = TILEFOLD_ALGORITHM_AUTO,
  direct = TILEFOLD_ALGORITHM_DIRECT,
  winograd = TILEFOLD_ALGORITHM_WINOGRAD
};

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

/// A caller's own threads: see tilefold_executor.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual int workers() const = 0;
  virtual void run(int count, tilefold_job job, void* argument) noexcept = 0;
};

/// Refers to one tensor, or to an array or vector of them, which must outlive it.
class Operands {
 public:
  Operands() = default;
  Operands(const ConstTensor& tensor) : first_(tensor.c_tensor()), count_(1) {}

  template <std::ranges::contiguous_range Range>
  requires std::derived_from<std::ranges::range_value_t<Range>, ConstTensor> Operands(
      const Range& tensors)
      : count_(std::size(tensors)) {
    static_assert(sizeof(*std::data(tensors)) == sizeof(tilefold_tensor));
    if (count_ > 0) first_ = std::data(tensors)->c_tensor();
  }

 private:
  friend class detail::CCall;
  const tilefold_tensor* first_ = nullptr;
  size_t count_ = 0;
};

/// What may come with a call: see tilefold_call.
struct Call {
  Operands operands{};
  std::span<std::byte> scratch{};
  Executor* executor = nullptr;
};

/// What a call computes: an operation's output, or the gradient of its input or of its weights.
enum class Pass {
  forward = TILEFOLD_FORWARD,
  backward_data = TILEFOLD_BACKWARD_DATA,
  backward_weights = TILEFOLD_BACKWARD_WEIGHTS
};

namespace detail {

// A C struct with all that it points to. It must stay where it was made.
class CCall {
 public:
  explicit CCall(const Call& call) {
    call_.operands = call.operands.first_;
    call_.operand_count = call.operands.count_;
    call_.scratch = call.scratch.data();
    call_.scratch_bytes = call.scratch.size();
    if (call.executor == nullptr) return;
    const auto run = [](void* context, int32_t count, tilefold_job job, void* argument) {
      static_cast<Executor*>(context)->run(count, job, argument);
    };
    executor_ = tilefold_executor_init(run, call.executor, call.executor->workers());
    call_.executor = &executor_;
  }
  CCall(const CCall&) = delete;
  CCall& operator=(const CCall&) = delete;

  const tilefold_call* get() const { return &call_; }

 private:
  tilefold_call call_ = tilefold_call_init();
  tilefold_executor executor_{};
};

// Likewise.
class CConvOptions {
 public:
  CConvOptions(const ConvOptions& options, size_t rank) : operands_(options.post_ops.size()) {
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
    for (const PostOp& step : options.post_ops) {
      std::optional<ConstTensor>& operand = operands_[post_ops_.size()];
      operand = step.operand.tensor_;
      if (step.operand.scalar_) operand.emplace(&*step.operand.scalar_, Dims{});
      post_ops_.push_back(tilefold_post_op_init(step.kind, step.alpha, step.beta));
      if (operand) post_ops_.back().operand = operand->c_tensor();
    }
    options_.post_ops = post_ops_.data();
    options_.post_op_count = post_ops_.size();
  }
  CConvOptions(const CConvOptions&) = delete;
  CConvOptions& operator=(const CConvOptions&) = delete;

  const tilefold_conv_options* get() const { return &options_; }

 private:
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
  std::vector<std::optional<ConstTensor>> operands_;
  std::vector<tilefold_post_op> post_ops_;
};

template <class View>
const tilefold_tensor* c_tensor(const std::optional<View>& tensor) {
  return tensor ? tensor->c_tensor() : nullptr;
}

template <class Function, class Layer>
Dims output_shape(Function function, const Layer* layer, const Dims& input_shape) {
  std::array<int64_t, TILEFOLD_MAX_RANK> shape{};
  check(
      function(layer, static_cast<int32_t>(input_shape.size()), input_shape.begin(), shape.data()));
  return std::span<const int64_t>(shape).first(input_shape.size());
}

template <class Layer, void (*kDestroy)(Layer*)>
struct Destroy {
  void operator()(Layer* layer) const { kDestroy(layer); }
};

template <class Layer, void (*kDestroy)(Layer*)>
using Handle = std::unique_ptr<Layer, Destroy<Layer, kDestroy>>;

}  // namespace detail

/// Weights and options, ready for any batch and image size. Many threads may use one at once.
class Conv {
 public:
  explicit Conv(const ConstTensor& weights, const ConvOptions& options = {})
      : Conv(weights, std::nullopt, options) {}

  Conv(const ConstTensor& weights, const std::optional<ConstTensor>& bias,
       const ConvOptions& options) {
    const detail::CConvOptions c_options(options, weights.shape().size());
    tilefold_conv* conv = nullptr;
    detail::check(
        tilefold_conv_create(weights.c_tensor(), detail::c_tensor(bias), c_options.get(), &conv));
    conv_.reset(conv);
  }

  Conv(const ConstTensor& weights, const ConstTensor& bias, const ConvOptions& options = {})
      : Conv(weights, std::optional(bias), options) {}

  Dims output_shape(const Dims& input_shape) const {
    return detail::output_shape(tilefold_conv_output_shape, c_conv(), input_shape);
  }

  void operator()(const ConstTensor& input, const Tensor& output, const Call& call = {}) const {
    invoke(tilefold_conv_run, input, output, call);
  }

  /// After this, a call with the same shapes, strides and worker count allocates nothing.
  void prepare(const ConstTensor& input, const ConstTensor& output, const Call& call = {}) const {
    invoke(tilefold_conv_prepare, input, output, call);
  }

  size_t scratch_bytes(const ConstTensor& input, const ConstTensor& output,
                       const Call& call = {}) const {
    size_t bytes = 0;
    invoke(tilefold_conv_scratch_bytes, input, output, call, &bytes);
    return bytes;
  }

  /// Keeps every plan, and the old bias if there is no new one. No other call may run meanwhile.
  void set_weights(const ConstTensor& weights, const std::optional<ConstTensor>& bias = {},
                   const Call& call = {}) {
    detail::check(tilefold_conv_set_weights(conv_.get(), weights.c_tensor(), detail::c_tensor(bias),
                                            detail::CCall(call).get()));
  }

  const tilefold_conv* c_conv() const { return conv_.get(); }

 private:
  template <class Function, class... Results>
  void invoke(Function function, const ConstTensor& input, const ConstTensor& output,
              const Call& call, Results... results) const {
    detail::check(function(c_conv(), input.c_tensor(), output.c_tensor(), detail::CCall(call).get(),
                           results...));
  }

  detail::Handle<tilefold_conv, tilefold_conv_destroy> conv_;
};

/// A convolution and its gradients, for weights that change at every step and so come with each
/// call. Many threads may use one at once.
class TrainingConv {
 public:
  explicit TrainingConv(const Dims& weight_shape, const ConvOptions& options = {}) {
    const detail::CConvOptions c_options(options, weight_shape.size());
    tilefold_training_conv* conv = nullptr;
    detail::check(tilefold_training_conv_create(static_cast<int32_t>(weight_shape.size()),
                                                weight_shape.begin(), c_options.get(), &conv));
    conv_.reset(conv);
  }

  Dims output_shape(const Dims& input_shape) const {
    return detail::output_shape(tilefold_training_conv_output_shape, c_conv(), input_shape);
  }

  void forward(const ConstTensor& input, const ConstTensor& weights,
               const std::optional<ConstTensor>& bias, const Tensor& output,
               const Call& call = {}) const {
    invoke(tilefold_training_conv_run, Pass::forward, input, weights, bias, output, call);
  }

  void backward_data(const ConstTensor& grad_output, const ConstTensor& weights,
                     const Tensor& grad_input, const Call& call = {}) const {
    invoke(tilefold_training_conv_run, Pass::backward_data, grad_input, weights, {}, grad_output,
           call);
  }

  void backward_weights(const ConstTensor& grad_output, const ConstTensor& input,
                        const Tensor& grad_weights, const std::optional<Tensor>& grad_bias = {},
                        const Call& call = {}) const {
    invoke(tilefold_training_conv_run, Pass::backward_weights, input, grad_weights, grad_bias,
           grad_output, call);
  }

  /// These two take each tensor, or its gradient, in the place that it has in `forward`.
  void prepare(Pass pass, const ConstTensor& input, const ConstTensor& weights,
               const std::optional<ConstTensor>& bias, const ConstTensor& output,
               const Call& call = {}) const {
    invoke(tilefold_training_conv_prepare, pass, input, weights, bias, output, call);
  }

  size_t scratch_bytes(Pass pass, const ConstTensor& input, const ConstTensor& weights,
                       const std::optional<ConstTensor>& bias, const ConstTensor& output,
                       const Call& call = {}) const {
    size_t bytes = 0;
    invoke(tilefold_training_conv_scratch_bytes, pass, input, weights, bias, output, call, &bytes);
    return bytes;
  }

  const tilefold_training_conv* c_conv() const { return conv_.get(); }

 private:
  template <class Function, class... Results>
  void invoke(Function function, Pass pass, const ConstTensor& input, const ConstTensor& weights,
              const std::optional<ConstTensor>& bias, const ConstTensor& output, const Call& call,
              Results... results) const {
    detail::check(function(c_conv(), static_cast<int32_t>(pass), input.c_tensor(),
                           weights.c_tensor(), detail::c_tensor(bias), output.c_tensor(),
                           detail::CCall(call).get(), results...));
  }

  detail::Handle<tilefold_training_conv, tilefold_training_conv_destroy> conv_;
};

enum class LrnRegion {
  across_channels = TILEFOLD_LRN_ACROSS_CHANNELS,
  within_channel = TILEFOLD_LRN_WITHIN_CHANNEL
};

/// How an even window lies.
enum class LrnConvention {
  pytorch = TILEFOLD_LRN_PYTORCH,
  onnx = TILEFOLD_LRN_ONNX,
  onednn = TILEFOLD_LRN_ONEDNN
};

/// See tilefold_lrn_options.
struct LrnOptions {
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 1;
  LrnRegion region = LrnRegion::across_channels;
  LrnConvention convention = LrnConvention::pytorch;
};

/// Local response normalisation and its gradient. Many threads may use one at once.
class Lrn {
 public:
  explicit Lrn(int64_t window, const LrnOptions& options = {}) {
    tilefold_lrn_options c_options = tilefold_lrn_options_init(window);
    c_options.alpha = options.alpha;
    c_options.beta = options.beta;
    c_options.k = options.k;
    c_options.region = static_cast<int32_t>(options.region);
    c_options.convention = static_cast<int64_t>(options.convention);
    tilefold_lrn* lrn = nullptr;
    detail::check(tilefold_lrn_create(&c_options, &lrn));
    lrn_.reset(lrn);
  }

  void operator()(const ConstTensor& input, const Tensor& output, const Call& call = {}) const {
    invoke(tilefold_lrn_run, Pass::forward, input, {}, output, call);
  }

  void backward(const ConstTensor& grad_output, const ConstTensor& input, const Tensor& grad_input,
                const Call& call = {}) const {
    invoke(tilefold_lrn_run, Pass::backward_data, input, grad_output, grad_input, call);
  }

  /// After this, a call with the same shapes, strides and worker count allocates nothing.
  void prepare(Pass pass, const ConstTensor& input, const std::optional<ConstTensor>& grad_output,
               const ConstTensor& result, const Call& call = {}) const {
    invoke(tilefold_lrn_prepare, pass, input, grad_output, result, call);
  }

  size_t scratch_bytes(Pass pass, const ConstTensor& input,
                       const std::optional<ConstTensor>& grad_output, const ConstTensor& result,
                       const Call& call = {}) const {
    size_t bytes = 0;
    invoke(tilefold_lrn_scratch_bytes, pass, input, grad_output, result, call, &bytes);
    return bytes;
  }

  const tilefold_lrn* c_lrn() const { return lrn_.get(); }

 private:
  template <class Function, class... Results>
  void invoke(Function function, Pass pass, const ConstTensor& input,
              const std::optional<ConstTensor>& grad_output, const ConstTensor& result,
              const Call& call, Results... results) const {
    detail::check(function(c_lrn(), static_cast<int32_t>(pass), input.c_tensor(),
                           detail::c_tensor(grad_output), result.c_tensor(),
                           detail::CCall(call).get(), results...));
  }

  detail::Handle<tilefold_lrn, tilefold_lrn_destroy> lrn_;
};

}  // namespace tilefold

// Whole networks. network.h states each operation's rules.
// Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <exception>
#include <ostream>
#include <string>
#include <vector>

#include "tilefold/cpp/conv.hpp"
#include "tilefold/cpp/lrn.hpp"
#include "tilefold/cpp/pool.hpp"
#include "tilefold/cpp/value.hpp"

namespace tilefold {

struct NormOptions {
  std::optional<ConstTensor> scale{};
  std::optional<ConstTensor> shift{};
  float epsilon = 1e-5F;
};

enum class PadMode {
  zero = TILEFOLD_PAD_ZERO,
  reflect = TILEFOLD_PAD_REFLECT,
  replicate = TILEFOLD_PAD_REPLICATE
};

enum class ResizeMode {
  linear = TILEFOLD_RESIZE_LINEAR,
  nearest = TILEFOLD_RESIZE_NEAREST,
  nearest_ceil = TILEFOLD_RESIZE_NEAREST_CEIL,
  nearest_half_down = TILEFOLD_RESIZE_NEAREST_HALF_DOWN,
  nearest_half_up = TILEFOLD_RESIZE_NEAREST_HALF_UP
};

enum class Coordinates {
  pytorch = TILEFOLD_COORDINATES_PYTORCH,
  pytorch_exact = TILEFOLD_COORDINATES_PYTORCH_EXACT,
  pytorch_corners = TILEFOLD_COORDINATES_PYTORCH_CORNERS,
  half_pixel = TILEFOLD_COORDINATES_HALF_PIXEL,
  half_pixel_symmetric = TILEFOLD_COORDINATES_HALF_PIXEL_SYMMETRIC,
  pytorch_half_pixel = TILEFOLD_COORDINATES_PYTORCH_HALF_PIXEL,
  tf_half_pixel_for_nn = TILEFOLD_COORDINATES_TF_HALF_PIXEL_FOR_NN,
  align_corners = TILEFOLD_COORDINATES_ALIGN_CORNERS,
  asymmetric = TILEFOLD_COORDINATES_ASYMMETRIC
};

/// Give either scales or sizes: one for all spatial axes, or one for each.
struct ResizeOptions {
  std::vector<double> scales{};
  std::vector<Size> sizes{};
  ResizeMode mode = ResizeMode::nearest;
  Coordinates coordinates = Coordinates::pytorch;
};

enum class ShuffleOrder {
  channels_first = TILEFOLD_SHUFFLE_CHANNELS_FIRST,
  channels_last = TILEFOLD_SHUFFLE_CHANNELS_LAST
};

/// One pass over memory, and the nodes that are fused into it. tilefold_step describes each field.
struct Step {
  std::string label;
  std::string operations;
  std::string plan;
  std::vector<Value> nodes;
  double seconds = 0;

  friend std::ostream& operator<<(std::ostream& out, const Step& step) {
    if (!step.label.empty()) out << step.label << ": ";
    out << step.operations << " (" << step.plan << ")";
    return step.seconds > 0 ? out << ", " << step.seconds * 1e3 << " ms" : out;
  }
};

class Network;

namespace detail {

// Refers to the inputs or the outputs of one call: a tensor, a braced list, an array or a vector.
template <class View>
class Tensors {
 public:
  Tensors(const View& tensor) : first_(tensor.c_tensor()), count_(1) {}
  Tensors(std::initializer_list<View> tensors) : Tensors(std::span(tensors)) {}

  template <std::ranges::contiguous_range Range>
  requires std::derived_from<std::ranges::range_value_t<Range>, View> Tensors(const Range& tensors)
      : count_(std::size(tensors)) {
    static_assert(sizeof(*std::data(tensors)) == sizeof(tilefold_tensor));
    if (count_ > 0) first_ = std::data(tensors)->c_tensor();
  }

 private:
  friend class tilefold::Network;
  const tilefold_tensor* first_ = nullptr;
  size_t count_ = 0;
};

}  // namespace detail

/// A graph of operations that runs as fused steps, at any batch and image size. One thread builds
/// it. Its first call fixes the graph, and many threads may then use it at once.
class Network {
 public:
  using Inputs = detail::Tensors<ConstTensor>;
  using Outputs = detail::Tensors<Tensor>;

  Network() : network_(tilefold_network_create) {}

  /// Labels the nodes that are added from now on, for errors and steps.
  void label(const std::string& text) {
    detail::call_c(tilefold_network_label, network_.get(), text.c_str());
  }

  Value input(int rank, Type type = Type::f32) {
    return add(tilefold_network_input, rank, static_cast<int32_t>(type));
  }
  Value constant(const ConstTensor& tensor) { return add(tilefold_network_constant, tensor); }
  void output(Value value) {
    detail::call_c(tilefold_network_output, network_.get(), value.c_value());
    ++output_count_;
  }

  /// The quantizations are for s8 weights.
  Value conv(Value x, const ConstTensor& weights, const std::optional<ConstTensor>& bias = {},
             const ConvOptions& options = {}, const Quantization& of_input = {},
             const Quantization& of_weights = {}) {
    const Call scales{.input = of_input, .weights = of_weights};
    const detail::CCall c_scales(scales);
    return add(tilefold_network_conv, x, weights, bias,
               detail::CConvOptions(options, weights.shape().size()).get(),
               c_scales->input_quantization, c_scales->weight_quantization);
  }

  Value linear(Value x, const ConstTensor& weights, const std::optional<ConstTensor>& bias = {}) {
    return add(tilefold_network_linear, x, weights, bias);
  }
  Value matmul(Value left, Value right) { return add(tilefold_network_matmul, left, right); }

  Value pool(Value x, PoolKind kind, const PerAxis& window, const PoolOptions& options = {}) {
    return add(tilefold_network_pool, x, detail::CPoolOptions(kind, window, options).get());
  }

  Value lrn(Value x, int64_t window, const LrnOptions& options = {}) {
    const tilefold_lrn_options c_options = detail::c_lrn_options(window, options);
    return add(tilefold_network_lrn, x, &c_options);
  }

  Value softmax(Value x, int axis = -1) { return add(tilefold_network_softmax, x, axis); }

  Value convert(Value x, Type type, const Quantization& of_input = {},
                const Quantization& of_output = {}, int axis = 1) {
    const Call scales{.input = of_input, .output = of_output};
    const detail::CCall c_scales(scales);
    return add(tilefold_network_convert, x, static_cast<int32_t>(type),
               c_scales->input_quantization, c_scales->output_quantization, axis);
  }

  Value batch_norm(Value x, const ConstTensor& mean, const ConstTensor& variance,
                   const NormOptions& options = {}) {
    tilefold_norm_options c_options = c_norm(TILEFOLD_NORM_BATCH, options);
    c_options.mean = mean.c_tensor();
    c_options.variance = variance.c_tensor();
    return add(tilefold_network_norm, x, &c_options);
  }

  Value instance_norm(Value x, const NormOptions& options = {}) {
    const tilefold_norm_options c_options = c_norm(TILEFOLD_NORM_INSTANCE, options);
    return add(tilefold_network_norm, x, &c_options);
  }

  Value group_norm(Value x, int64_t groups, const NormOptions& options = {}) {
    tilefold_norm_options c_options = c_norm(TILEFOLD_NORM_GROUP, options);
    c_options.groups = groups;
    return add(tilefold_network_norm, x, &c_options);
  }

  /// These two take their statistics over `axis_count` axes, from `axis` on.
  Value layer_norm(Value x, const NormOptions& options = {}, int axis = -1, int axis_count = 1) {
    return norm_of_axes(TILEFOLD_NORM_LAYER, x, options, axis, axis_count);
  }
  Value rms_norm(Value x, const NormOptions& options = {}, int axis = -1, int axis_count = 1) {
    return norm_of_axes(TILEFOLD_NORM_RMS, x, options, axis, axis_count);
  }

  Value sum(Value x, const Dims& axes, bool keeps_axes = false) {
    return add(tilefold_network_reduce, x, int32_t{TILEFOLD_REDUCE_SUM}, axes.begin(), axes.size(),
               int32_t{keeps_axes});
  }
  Value mean(Value x, const Dims& axes, bool keeps_axes = false) {
    return add(tilefold_network_reduce, x, int32_t{TILEFOLD_REDUCE_MEAN}, axes.begin(), axes.size(),
               int32_t{keeps_axes});
  }

  Value resize(Value x, const ResizeOptions& options) {
    const size_t count = options.scales.size() + options.sizes.size();
    const auto axes = static_cast<size_t>(std::max(x.rank() - 2, 1));
    if (options.scales.empty() == options.sizes.empty() || (count != 1 && count != axes)) {
      throw Error(TILEFOLD_INVALID_ARGUMENT,
                  "network: resize has " + std::to_string(options.scales.size()) + " scales and " +
                      std::to_string(options.sizes.size()) +
                      " sizes, but it needs one of either, "
                      "or one for each of the input's " +
                      std::to_string(axes) + " spatial axes");
    }
    tilefold_resize_options c_options =
        tilefold_resize_options_init(static_cast<int32_t>(options.mode), 0);
    c_options.coordinates = static_cast<int32_t>(options.coordinates);
    for (size_t axis = 0; axis < axes; ++axis) {
      if (options.sizes.empty()) {
        c_options.scales[axis] = options.scales[axis % count];
      } else {
        c_options.sizes[axis] = options.sizes[axis % count].c_size();
      }
    }
    return add(tilefold_network_resize, x, &c_options);
  }

  Value concat(const std::vector<Value>& parts, int axis = 1) {
    return add(tilefold_network_concat, c_list(parts).data(), parts.size(), axis);
  }

  Value slice(Value x, int axis, Size start, Size stop = kEnd, int64_t step = 1) {
    return add(tilefold_network_slice, x, axis, start, stop, step);
  }

  /// Cuts an axis into parts that differ in length by one at most, the longer ones first.
  std::vector<Value> split(Value x, int count, int axis = 1) {
    if (count < 1 || count > TILEFOLD_MAX_NODES / 5) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, "network: split has " + std::to_string(count) +
                                                 " parts, but it must have 1 to 20000");
    }
    const Size extent = x.extent(axis);
    const Size length = extent / count;
    const Size longer = extent % count;
    std::vector<Value> parts;
    Size start = 0;
    for (int i = 1; i <= count; ++i) {
      const Size stop = length * i + min(longer, i);
      parts.push_back(slice(x, axis, start, stop));
      start = stop;
    }
    return parts;
  }

  /// The lists have an entry for each of the last axes, outermost first.
  Value pad(Value x, const std::vector<Size>& before, const std::vector<Size>& after,
            PadMode mode = PadMode::zero) {
    if (before.size() != after.size()) {
      throw Error(TILEFOLD_INVALID_ARGUMENT,
                  "network: pad has " + std::to_string(before.size()) + " entries before and " +
                      std::to_string(after.size()) + " after, but it needs as many of each");
    }
    return add(tilefold_network_pad, x, static_cast<int32_t>(mode), c_list(before).data(),
               c_list(after).data(), before.size());
  }

  Value pixel_shuffle(Value x, int64_t factor, ShuffleOrder order = ShuffleOrder::channels_first) {
    return add(tilefold_network_pixel_shuffle, x, factor, static_cast<int32_t>(order));
  }
  Value reshape(Value x, const std::vector<Size>& shape) {
    return add(tilefold_network_reshape, x, c_list(shape).data(), shape.size());
  }
  Value transpose(Value x, const Dims& axes) {
    return add(tilefold_network_transpose, x, axes.begin(), axes.size());
  }

  /// The inputs' data is not used.
  std::vector<Dims> output_shapes(const Inputs& inputs) const {
    std::vector<tilefold_tensor> outputs(output_count_);
    detail::call_c(tilefold_network_output_shapes, c_network(), inputs.first_, inputs.count_,
                   outputs.data(), outputs.size());
    std::vector<Dims> shapes;
    shapes.reserve(outputs.size());
    for (const tilefold_tensor& output : outputs) {
      shapes.emplace_back(std::span(output.shape).first(static_cast<size_t>(output.rank)));
    }
    return shapes;
  }

  void operator()(const Inputs& inputs, const Outputs& outputs, const Call& call = {}) const {
    call_with(tilefold_network_run, inputs, outputs, call);
  }

  /// After this, a call with the same shapes, strides and worker count allocates nothing.
  void prepare(const Inputs& inputs, const Outputs& outputs, const Call& call = {}) const {
    call_with(tilefold_network_prepare, inputs, outputs, call);
  }

  size_t scratch_bytes(const Inputs& inputs, const Outputs& outputs, const Call& call = {}) const {
    size_t bytes = 0;
    call_with(tilefold_network_scratch_bytes, inputs, outputs, call, &bytes);
    return bytes;
  }

  /// Gives the steps of such a call without running it.
  std::vector<Step> steps(const Inputs& inputs, const Outputs& outputs,
                          const Call& call = {}) const {
    return list_steps(inputs, outputs, call, false);
  }

  /// Runs the call once, and gives its steps with the time of each.
  std::vector<Step> profile(const Inputs& inputs, const Outputs& outputs,
                            const Call& call = {}) const {
    return list_steps(inputs, outputs, call, true);
  }

  const tilefold_network* c_network() const { return network_.get(); }

 private:
  template <class Function, class... Arguments>
  Value add(Function function, const Arguments&... arguments) {
    tilefold_value value = 0;
    detail::check(function(network_.get(), detail::to_c(arguments)..., &value));
    return {network_.get(), value};
  }

  template <class Function, class... More>
  void call_with(Function function, const Inputs& inputs, const Outputs& outputs, const Call& call,
                 More... more) const {
    detail::call_c(function, c_network(), inputs.first_, inputs.count_, outputs.first_,
                   outputs.count_, call, more...);
  }

  template <class Item>
  static std::vector<int64_t> c_list(const std::vector<Item>& items) {
    std::vector<int64_t> list(items.size());
    std::ranges::transform(items, list.begin(), [](Item item) { return detail::to_c(item); });
    return list;
  }

  static tilefold_norm_options c_norm(int32_t kind, const NormOptions& options) {
    tilefold_norm_options c_options = tilefold_norm_options_init(kind);
    c_options.scale = detail::c_tensor(options.scale);
    c_options.shift = detail::c_tensor(options.shift);
    c_options.epsilon = options.epsilon;
    return c_options;
  }

  Value norm_of_axes(int32_t kind, Value x, const NormOptions& options, int axis, int axis_count) {
    tilefold_norm_options c_options = c_norm(kind, options);
    c_options.axis = axis;
    c_options.axis_count = axis_count;
    return add(tilefold_network_norm, x, &c_options);
  }

  std::vector<Step> list_steps(const Inputs& inputs, const Outputs& outputs, const Call& call,
                               bool is_timed) const {
    struct List {
      tilefold_network* network;
      std::vector<Step> steps{};
      std::exception_ptr failure{};  // It must not cross the C ABI.
    } list{network_.get()};
    const auto visit = [](void* context, const tilefold_step* step) {
      List& to = *static_cast<List*>(context);
      try {
        to.steps.push_back({step->label, step->operations, step->plan, {}, step->seconds});
        for (const tilefold_value node : std::span(step->nodes, step->node_count)) {
          to.steps.back().nodes.emplace_back(to.network, node);
        }
      } catch (...) {
        to.failure = std::current_exception();
      }
    };
    call_with(tilefold_network_steps, inputs, outputs, call, int32_t{is_timed}, +visit, &list);
    if (list.failure) std::rethrow_exception(list.failure);
    return std::move(list.steps);
  }

  detail::Handle<tilefold_network, tilefold_network_destroy> network_;
  size_t output_count_ = 0;
};

}  // namespace tilefold

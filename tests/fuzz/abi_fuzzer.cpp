// Any arguments to the C ABI give a result or the caller's fault, quickly and within their tensors.
// Most are drawn to fit each other, so that calls get past the first checks.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

#include "tilefold/cpp/post_op_table.hpp"
#include "tilefold/tilefold.h"

namespace {

using tilefold::detail::kPostOpTable;

bool succeeds(tilefold_status status) {
  if (status != TILEFOLD_INTERNAL_ERROR) return status == TILEFOLD_OK;
  std::puts(tilefold_last_error());
  std::abort();
}

class Caller {
 public:
  Caller(const uint8_t* data, size_t size) : input_(data, size), rank_(int32_t(number(3, 5))) {}

  void call() {
    switch (below(9)) {
      case 0: return conv();
      case 1: return training();
      case 2: return pool();
      case 3: return lrn();
      case 4: return softmax();
      case 5: return reorder();
      default: return network();
    }
  }

 private:
  using Shape = std::array<int64_t, TILEFOLD_MAX_RANK>;

  int64_t below(int64_t end) { return input_.ConsumeIntegralInRange<int64_t>(0, end - 1); }
  bool is_odd() { return below(256) >= 248; }

  // Usually from low to high, and else near a power of two.
  int64_t number(int64_t low, int64_t high) {
    if (!is_odd()) return low + below(high - low + 1);
    const uint64_t value = (uint64_t{1} << below(64)) + below(5) - 2;
    return static_cast<int64_t>(below(4) == 3 ? -value : value);
  }

  float real(float usual) { return is_odd() ? input_.ConsumeFloatingPoint<float>() : usual; }

  Shape shape(int64_t first, int64_t second, int64_t longest) {
    return {first, second, number(1, longest), number(1, longest), number(1, longest)};
  }

  // It has memory of exactly its size if that is small. Else no call may run.
  const tilefold_tensor* tensor(const Shape& shape, int32_t rank, int32_t type,
                                bool may_block = false) {
    constexpr std::array kLayouts{0, 1, 1, 1, 8, 16};
    tilefold_tensor& view = tensors_.emplace_back(
        tilefold_tensor_init(nullptr, int32_t(number(type, type)), rank, shape.data(),
                             kLayouts.at(below(may_block || is_odd() ? 6 : 4))));
    double elements = 1;
    std::array<double, 2> reach{0, 16};  // Before and after the first element.
    for (int32_t axis = 0; axis < std::min<int32_t>(rank, TILEFOLD_MAX_RANK); ++axis) {
      if (is_odd()) view.shape[axis] = number(0, 2);
      if (is_odd()) view.strides[axis] = number(-40, 40);
      const double extent = std::max(1., double(view.shape[axis]));
      const double steps = std::ceil(extent / double(axis == 1 ? view.block : 1)) - 1;
      elements *= extent;
      reach.at(view.strides[axis] > 0 ? 1 : 0) += steps * std::abs(double(view.strides[axis]));
    }
    reach[1] += double(view.block) - 16;
    if (elements > 4096 || reach[0] + reach[1] > 1e5) {
      is_small_ = false;
    } else {
      const size_t size = view.type == TILEFOLD_F32 || view.type == TILEFOLD_S32 ? 4
                          : view.type < TILEFOLD_S8                              ? 2
                                                                                 : 1;
      view.data =
          memory_.emplace_back(size_t(reach[0] + reach[1]) * size).data() + size_t(reach[0]) * size;
    }
    if (is_odd()) view.size = number(0, 200);
    if (is_odd() && view.block == 1) view.block = number(0, 7) | 1;
    return &view;
  }
  const tilefold_tensor* tensor(const Shape& shape, int32_t type) {
    return tensor(shape, rank_, type, true);
  }
  int32_t real_type() { return int32_t(1 + below(3)); }
  int32_t any_type() { return int32_t(1 + below(6)); }

  template <class Options>
  void fill_window(Options& options) {
    for (int axis = 0; axis < TILEFOLD_MAX_SPATIAL_RANK; ++axis) {
      options.stride[axis] = number(1, 3);
      options.dilation[axis] = number(1, 2);
      options.padding_before[axis] = number(0, 2);
      options.padding_after[axis] = number(0, 2);
    }
  }

  template <class Options>
  void fill_post_ops(Options& options, int64_t channels) {
    for (int64_t count = below(4); count > 0; --count) {
      const auto kind = kPostOpTable.at(below(std::ssize(kPostOpTable))).kind;
      const bool binary = takes_operand(kind);
      tilefold_post_op& op = post_ops_.emplace_back(tilefold_post_op_init(0, real(1), real(2)));
      op.kind = number(int64_t(kind), int64_t(kind));
      op.sum_type = int32_t(number(0, 0));
      op.sum_zero_point = int32_t(number(0, 0));
      if (binary && below(2) == 1) {
        op.operand = tensor({channels}, 1, any_type());
      } else if (binary) {
        operands_.push_back(*tensor({1, channels, 1, 1, 1}, any_type()));
      }
    }
    options.post_ops = post_ops_.data();
    options.post_op_count = post_ops_.size();
    call_.operands = operands_.data();
    call_.operand_count = operands_.size();
  }

  void fill_quantization() {
    const auto count = [&] { return below(is_odd() ? 21 : 2); };
    for (const auto** place :
         {&call_.input_quantization, &call_.weight_quantization, &call_.output_quantization}) {
      const auto& scales = scales_.emplace_back(count(), real(2));
      const auto& zeros = zero_points_.emplace_back(
          place != &call_.weight_quantization || is_odd() ? count() : 0, int32_t(number(0, 9)));
      *place = &quantizations_.emplace_back(
          tilefold_quantization_init(scales.data(), scales.size(), zeros.data(), zeros.size()));
    }
  }

  struct Layout {
    tilefold_conv_options options;
    Shape weights;
    Shape input;
    int64_t outputs;
  };

  Layout conv_layout() {
    tilefold_conv_options options = tilefold_conv_options_init();
    fill_window(options);
    for (int64_t& padding : options.output_padding) padding = number(0, 0);
    options.groups = number(1, 3);
    options.transposed = number(0, 1);
    options.padding_mode = int32_t(number(0, 0));
    options.algorithm = int32_t(number(0, 1));
    if (is_odd()) options.max_packed_bytes = number(0, 1 << 20);
    const auto total = [&](int64_t each) { return int64_t(uint64_t(each) * options.groups); };
    const bool for_winograd = below(3) == 0;
    if (for_winograd) {
      std::fill_n(options.stride, 3, 1);
      std::fill_n(options.dilation, 3, 1);
      options.groups = 1;
      options.algorithm = TILEFOLD_ALGORITHM_WINOGRAD;
      rank_ = 4;
    }
    const int64_t inputs = number(1, 20);
    const int64_t outputs = number(1, 20);
    Shape weights = options.transposed == 1 ? shape(total(inputs), outputs, 3)
                                            : shape(total(outputs), inputs, 3);
    if (for_winograd) weights[2] = weights[3] = 3;
    return {options, weights, shape(number(0, 3), total(inputs), 8), total(outputs)};
  }

  void conv() {
    auto [options, weights, input, outputs] = conv_layout();
    const bool int8 = below(2) == 1;
    if (int8) fill_quantization();
    fill_post_ops(options, outputs);
    tilefold_conv* layer = nullptr;
    if (!succeeds(tilefold_conv_create(tensor(weights, rank_, int8 ? TILEFOLD_S8 : real_type()),
                                       below(2) == 1 ? tensor({outputs}, 1, any_type()) : nullptr,
                                       &options, &layer))) {
      return;
    }
    Shape output{};
    succeeds(tilefold_conv_output_shape(layer, rank_, input.data(), output.data()));
    const auto* x = tensor(input, int8 ? TILEFOLD_S8 + int32_t(below(2)) : real_type());
    const auto* y = tensor(output, int8 ? any_type() : real_type());
    if (succeeds(tilefold_conv_scratch_bytes(layer, x, y, &call_, &bytes_)) && may_run()) {
      succeeds(tilefold_conv_run(layer, x, y, &call_));
    }
    tilefold_conv_destroy(layer);
  }

  void training() {
    const auto [options, weights, input, outputs] = conv_layout();
    tilefold_training_conv* layer = nullptr;
    if (!succeeds(tilefold_training_conv_create(rank_, weights.data(), &options, &layer))) return;
    Shape output{};
    succeeds(tilefold_training_conv_output_shape(layer, rank_, input.data(), output.data()));
    const auto pass = int32_t(number(0, 2));
    const auto* x = tensor(input, real_type());
    const auto* w = tensor(weights, rank_, real_type());
    const auto* b = below(2) == 1 ? tensor({outputs}, 1, real_type()) : nullptr;
    const auto* y = tensor(output, real_type());
    if (succeeds(tilefold_training_conv_scratch_bytes(layer, pass, x, w, b, y, &call_, &bytes_)) &&
        may_run()) {
      succeeds(tilefold_training_conv_run(layer, pass, x, w, b, y, &call_));
    }
    tilefold_training_conv_destroy(layer);
  }

  void pool() {
    tilefold_pool_options options = tilefold_pool_options_init(int32_t(number(0, 2)), 1);
    fill_window(options);
    for (int64_t& window : options.window) window = number(1, 4);
    options.spatial_rank = number(0, 0);
    options.ceil_mode = int32_t(number(0, 1));
    const Shape input = shape(number(0, 2), number(1, 20), 8);
    const auto pass = int32_t(number(0, 1));
    if (pass == TILEFOLD_FORWARD) fill_post_ops(options, input[1]);
    tilefold_pool* layer = nullptr;
    if (!succeeds(tilefold_pool_create(&options, &layer))) return;
    Shape output{};
    succeeds(tilefold_pool_output_shape(layer, rank_, input.data(), output.data()));
    const auto type = [&] { return pass == TILEFOLD_FORWARD ? any_type() : real_type(); };
    const auto* x = tensor(input, type());
    const auto* gradient = pass != TILEFOLD_FORWARD ? tensor(output, real_type()) : nullptr;
    const auto* result = tensor(gradient != nullptr ? input : output, type());
    if (succeeds(tilefold_pool_scratch_bytes(layer, pass, x, gradient, result, &call_, &bytes_)) &&
        may_run()) {
      succeeds(tilefold_pool_run(layer, pass, x, gradient, result, &call_));
    }
    tilefold_pool_destroy(layer);
  }

  void lrn() {
    tilefold_lrn_options options = tilefold_lrn_options_init(number(1, 9));
    options.alpha = real(1);
    options.beta = real(0.75F);
    options.k = real(1);
    options.region = int32_t(number(0, 1));
    options.convention = number(0, 2);
    tilefold_lrn* layer = nullptr;
    if (!succeeds(tilefold_lrn_create(&options, &layer))) return;
    const Shape input = shape(number(0, 2), number(1, 20), 8);
    const auto pass = int32_t(number(0, 1));
    const auto* x = tensor(input, real_type());
    const auto* gradient = pass != TILEFOLD_FORWARD ? tensor(input, real_type()) : nullptr;
    const auto* result = tensor(input, real_type());
    if (succeeds(tilefold_lrn_scratch_bytes(layer, pass, x, gradient, result, &call_, &bytes_)) &&
        may_run()) {
      succeeds(tilefold_lrn_run(layer, pass, x, gradient, result, &call_));
    }
    tilefold_lrn_destroy(layer);
  }

  // A tensor that is not small has no data, which is refused.
  void reorder() {
    if (below(2) == 1) fill_quantization();
    if (!is_odd()) call_.weight_quantization = nullptr;
    const Shape both = shape(number(0, 3), number(1, 20), 8);
    const auto rank = int32_t(number(0, 5));
    const auto* input = tensor(both, rank, any_type(), rank > 1);
    const auto* output = tensor(both, rank, any_type(), rank > 1);
    succeeds(tilefold_reorder(input, output, int32_t(number(0, 2)), &call_));
  }

  void softmax() {
    const Shape both = shape(number(0, 3), number(1, 40), 8);
    const auto rank = int32_t(number(0, 5));
    const auto* input = tensor(both, rank, any_type(), rank > 1);
    const auto* output = tensor(both, rank, any_type(), rank > 1);
    succeeds(tilefold_softmax(input, output, int32_t(number(-2, 2)), &call_));
  }

  // Usually the last value or an earlier one, and else one that is forged.
  tilefold_value value() {
    if (is_odd()) return int64_t(uint64_t(values_.back()) + uint64_t(number(-3, 3)));
    return below(3) > 0 ? values_.back() : values_.at(below(std::ssize(values_)));
  }

  // A number, or one that is worked out from an extent.
  tilefold_size size(tilefold_network* net, int64_t low, int64_t high) {
    tilefold_size result = number(low, high);
    if (below(4) == 0 && succeeds(tilefold_network_extent(net, value(), axis(), &result)) &&
        below(2) == 0) {
      succeeds(
          tilefold_network_arithmetic(net, int32_t(number(0, 6)), result, number(-2, 3), &result));
    }
    return result;
  }

  Shape sizes(tilefold_network* net, int64_t low, int64_t high) {
    Shape list{};
    for (int64_t& entry : list) entry = size(net, low, high);
    return list;
  }

  int32_t axis() { return int32_t(number(-1, rank_ - 1)); }
  // How many entries of a Shape a call is given.
  size_t entries(int64_t usual) { return size_t(is_odd() ? below(TILEFOLD_MAX_RANK + 1) : usual); }

  // Most nodes keep the channels, so that the next one fits.
  tilefold_status add_computation(tilefold_network* net, int64_t channels, tilefold_value* result) {
    const tilefold_value x = value();
    const auto by_channel = [&] {
      return below(3) > 0 ? tensor({channels}, 1, real_type()) : nullptr;
    };
    switch (below(10)) {
      case 0:
      case 1: {
        tilefold_conv_options options = tilefold_conv_options_init();
        fill_window(options);
        options.transposed = number(0, 1);
        const auto* weights = tensor(shape(channels, channels, 3), rank_, real_type());
        return tilefold_network_conv(net, x, weights, by_channel(), &options, nullptr, nullptr,
                                     result);
      }
      case 2: {
        const auto kind = kPostOpTable.at(below(std::ssize(kPostOpTable))).kind;
        tilefold_post_op op = tilefold_post_op_init(int32_t(kind), real(1), real(2));
        if (takes_operand(kind)) op.operand = by_channel();
        const bool takes_value = (takes_operand(kind) && op.operand == nullptr) || is_odd();
        return tilefold_network_apply(net, x, &op, takes_value ? value() : 0, result);
      }
      case 3: {
        tilefold_norm_options options = tilefold_norm_options_init(int32_t(number(0, 4)));
        options.scale = by_channel();
        options.shift = by_channel();
        if (options.kind == TILEFOLD_NORM_BATCH) options.mean = options.variance = by_channel();
        options.groups = number(1, 2);
        options.axis = int32_t(number(1, 1));
        options.axis_count = int32_t(number(1, 2));
        options.epsilon = real(1e-5F);
        return tilefold_network_norm(net, x, &options, result);
      }
      case 4: {
        const Shape axes{axis(), axis(), axis()};
        return tilefold_network_reduce(net, x, int32_t(number(0, 1)), axes.data(),
                                       entries(1 + below(2)), int32_t(number(0, 1)), result);
      }
      case 5: {
        auto options =
            tilefold_resize_options_init(int32_t(number(0, 4)), real(float(below(5)) / 2));
        options.coordinates = int32_t(number(0, 8));
        for (tilefold_size& extent : options.sizes) extent = size(net, 1, 9);
        return tilefold_network_resize(net, x, &options, result);
      }
      case 6: {
        auto options = tilefold_pool_options_init(int32_t(number(0, 2)), number(1, 3));
        fill_window(options);
        return tilefold_network_pool(net, x, &options, result);
      }
      case 7: return tilefold_network_matmul(net, x, value(), result);
      case 8: {
        const auto* weights = tensor({channels, number(1, 8)}, 2, real_type());
        return tilefold_network_linear(net, x, weights, by_channel(), result);
      }
      default:
        return below(2) == 0
                   ? tilefold_network_softmax(net, x, axis(), result)
                   : tilefold_network_convert(net, x, any_type(), nullptr, nullptr, axis(), result);
    }
  }

  tilefold_status add_rearrangement(tilefold_network* net, tilefold_value* result) {
    const tilefold_value x = value();
    switch (below(6)) {
      case 0: {
        const Shape parts{x, value(), x, value(), value()};
        return tilefold_network_concat(net, parts.data(), entries(1 + below(4)), axis(), result);
      }
      case 1:
        return tilefold_network_slice(net, x, axis(), size(net, -3, 3), size(net, -3, 9),
                                      number(-2, 3), result);
      case 2:
        return tilefold_network_pad(net, x, int32_t(number(0, 2)), sizes(net, -1, 2).data(),
                                    sizes(net, -1, 2).data(), entries(1 + below(3)), result);
      case 3:
        return tilefold_network_pixel_shuffle(net, x, number(1, 2), int32_t(number(0, 1)), result);
      case 4: {
        Shape extents = sizes(net, 1, 2);
        extents.at(below(3)) = -1;
        return tilefold_network_reshape(net, x, extents.data(), entries(rank_), result);
      }
      default: {
        Shape axes{0, 1, 2, 3, number(4, 4)};
        std::swap(axes.at(below(rank_)), axes.at(below(rank_)));
        return tilefold_network_transpose(net, x, axes.data(), entries(rank_), result);
      }
    }
  }

  void run_network(const tilefold_network* net, const tilefold_tensor* x, size_t output_count) {
    std::array<tilefold_tensor, 2> y{};
    if (!succeeds(tilefold_network_output_shapes(net, x, 1, y.data(), output_count))) return;
    for (size_t i = 0; i < output_count; ++i) {
      y.at(i) = *tensor(std::to_array(y.at(i).shape), y.at(i).rank, y.at(i).type, y.at(i).rank > 2);
    }
    if (succeeds(
            tilefold_network_scratch_bytes(net, x, 1, y.data(), output_count, &call_, &bytes_)) &&
        may_run() && bytes_ < size_t{4} << 20) {
      succeeds(tilefold_network_run(net, x, 1, y.data(), output_count, &call_));
    }
  }

  void network() {
    tilefold_network* net = nullptr;
    if (!succeeds(tilefold_network_create(&net))) return;
    const int32_t type = is_odd() ? any_type() : real_type();
    const Shape input = shape(number(0, 2), 4 * (1 + below(3)), 6);
    succeeds(tilefold_network_input(net, rank_, type, &values_.emplace_back()));
    rank_ = std::clamp<int32_t>(rank_, 1, TILEFOLD_MAX_RANK);  // Axes are drawn below it.
    for (int64_t left = below(8); left > 0; --left) {
      tilefold_value result = 0;
      if (succeeds(below(3) > 0 ? add_computation(net, input[1], &result)
                                : add_rearrangement(net, &result))) {
        values_.push_back(result);
      }
    }
    size_t output_count = 0;
    for (int64_t left = 1 + below(2); left > 0; --left) {
      if (succeeds(tilefold_network_output(net, value()))) ++output_count;
    }
    run_network(net, tensor(input, type), output_count);
    tilefold_network_destroy(net);
  }

  bool may_run() const { return is_small_ && bytes_ < size_t{64} << 20; }

  FuzzedDataProvider input_;
  int32_t rank_;
  tilefold_call call_ = tilefold_call_init();
  size_t bytes_ = 0;
  bool is_small_ = true;

  // What the structs point to.
  std::deque<tilefold_tensor> tensors_;
  std::deque<std::vector<std::byte>> memory_;
  std::deque<std::vector<float>> scales_;
  std::deque<std::vector<int32_t>> zero_points_;
  std::deque<tilefold_quantization> quantizations_;
  std::vector<tilefold_post_op> post_ops_;
  std::vector<tilefold_tensor> operands_;
  std::vector<tilefold_value> values_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tilefold_set_num_threads(size % 2 == 0 ? 1 : 3);
  Caller(data, size).call();
  return 0;
}

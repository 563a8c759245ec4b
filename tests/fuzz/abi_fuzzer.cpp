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
    switch (below(6)) {
      case 0: return conv();
      case 1: return training();
      case 2: return pool();
      case 3: return lrn();
      case 4: return softmax();
      default: return reorder();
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
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tilefold_set_num_threads(size % 2 == 0 ? 1 : 3);
  Caller(data, size).call();
  return 0;
}

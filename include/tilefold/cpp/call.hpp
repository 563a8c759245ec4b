// What a call can take beside its tensors: operands, scratch, threads, and scales and zero points.
// Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <ranges>
#include <span>

#include "tilefold/cpp/tensor.hpp"

namespace tilefold {

namespace detail {
class CCall;
}  // namespace detail

/// Derive from this to run calls on your own threads. tilefold_executor states the contract.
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

/// Holds no value, or one for all channels, or refers to an array or vector with one for each.
/// That array must outlive it.
template <class T>
class PerChannel {
 public:
  PerChannel() = default;
  PerChannel(T common) : common_(common) {}
  template <std::convertible_to<std::span<const T>> Range>
  PerChannel(const Range& values) : values_(values) {}

 private:
  friend class detail::CCall;
  std::span<const T> values() const { return common_ ? std::span(&*common_, 1) : values_; }

  std::optional<T> common_;
  std::span<const T> values_;
};

/// A stored value q stands for scale * (q - zero_point).
struct Quantization {
  PerChannel<float> scale{};
  PerChannel<int32_t> zero_point{};
};

/// The optional arguments of a call. tilefold_call describes each.
struct Call {
  Operands operands{};
  std::span<std::byte> scratch{};
  Executor* executor = nullptr;
  Quantization input{};
  Quantization weights{};
  Quantization output{};
};

/// What a call computes: an operation's output, or the gradient of its input or of its weights.
enum class Pass {
  forward = TILEFOLD_FORWARD,
  backward_data = TILEFOLD_BACKWARD_DATA,
  backward_weights = TILEFOLD_BACKWARD_WEIGHTS
};

namespace detail {

// Holds the C form of a Call, and all that it points to. It therefore cannot be moved.
class CCall {
 public:
  explicit CCall(const Call& call)
      : input_(of(call.input)), weights_(of(call.weights)), output_(of(call.output)) {
    call_.input_quantization = &input_;
    call_.weight_quantization = &weights_;
    call_.output_quantization = &output_;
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

  operator const tilefold_call*() const { return &call_; }
  const tilefold_call* operator->() const { return &call_; }

 private:
  static tilefold_quantization of(const Quantization& quantization) {
    const std::span scales = quantization.scale.values();
    const std::span zero_points = quantization.zero_point.values();
    return tilefold_quantization_init(scales.data(), scales.size(), zero_points.data(),
                                      zero_points.size());
  }

  tilefold_quantization input_;
  tilefold_quantization weights_;
  tilefold_quantization output_;
  tilefold_call call_ = tilefold_call_init();
  tilefold_executor executor_{};
};

}  // namespace detail

}  // namespace tilefold

// What the C++ classes of all operations share: owning a C layer, and calling its functions.
// Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>

#include "tilefold/cpp/call.hpp"

namespace tilefold::detail {

// These convert an argument to the form in which the C ABI takes it.
template <class T>
T* to_c(T* pointer) {
  return pointer;
}
inline std::nullptr_t to_c(std::nullptr_t) { return nullptr; }
template <std::integral Number>
Number to_c(Number number) {
  return number;
}
inline int32_t to_c(Pass pass) { return static_cast<int32_t>(pass); }
inline CCall to_c(const Call& call) { return CCall(call); }
inline const tilefold_tensor* to_c(const ConstTensor& tensor) { return tensor.c_tensor(); }
template <class View>
const tilefold_tensor* to_c(const std::optional<View>& tensor) {
  return c_tensor(tensor);
}

// Calls a function of the C ABI with C++ arguments, and throws an Error if it fails.
template <class Function, class... Arguments>
void call_c(Function function, const Arguments&... arguments) {
  check(function(to_c(arguments)...));
}

// Likewise for a function that stores a result through its last parameter. Returns that result.
template <class Result, class Function, class... Arguments>
Result result_of_c(Function function, const Arguments&... arguments) {
  Result result{};
  call_c(function, arguments..., &result);
  return result;
}

template <class Function, class CLayer>
Dims output_shape(Function function, const CLayer* layer, const Dims& input_shape) {
  std::array<int64_t, TILEFOLD_MAX_RANK> shape{};
  call_c(function, layer, static_cast<int32_t>(input_shape.size()), input_shape.begin(),
         shape.data());
  return std::span<const int64_t>(shape).first(input_shape.size());
}

// Owns a layer of the C ABI.
template <class CLayer, auto kDestroy>
class Handle {
 public:
  // `create` is the C function that makes the layer from the arguments.
  template <class Create, class... Arguments>
  explicit Handle(Create create, const Arguments&... arguments)
      : layer_(result_of_c<CLayer*>(create, arguments...)) {}

  CLayer* get() const { return layer_.get(); }

 private:
  struct Destroy {
    void operator()(CLayer* layer) const { kDestroy(layer); }
  };
  std::unique_ptr<CLayer, Destroy> layer_;
};

/// The methods of a layer that has a gradient and no weights, such as Lrn and Pool.
template <class CLayer, auto kDestroy, auto kRun, auto kPrepare, auto kScratchBytes>
class LayerWithGradient {
 public:
  void operator()(const ConstTensor& input, const Tensor& output, const Call& call = {}) const {
    call_c(kRun, c_layer(), Pass::forward, input, nullptr, output, call);
  }

  void backward(const ConstTensor& grad_output, const ConstTensor& input, const Tensor& grad_input,
                const Call& call = {}) const {
    call_c(kRun, c_layer(), Pass::backward_data, input, grad_output, grad_input, call);
  }

  /// After this, a call with the same shapes, strides and worker count allocates nothing.
  void prepare(Pass pass, const ConstTensor& input, const std::optional<ConstTensor>& grad_output,
               const ConstTensor& result, const Call& call = {}) const {
    call_c(kPrepare, c_layer(), pass, input, grad_output, result, call);
  }

  size_t scratch_bytes(Pass pass, const ConstTensor& input,
                       const std::optional<ConstTensor>& grad_output, const ConstTensor& result,
                       const Call& call = {}) const {
    return result_of_c<size_t>(kScratchBytes, c_layer(), pass, input, grad_output, result, call);
  }

 protected:
  template <class Create, class Options>
  LayerWithGradient(Create create, const Options& options) : layer_(create, &options) {}

  const CLayer* c_layer() const { return layer_.get(); }

 private:
  Handle<CLayer, kDestroy> layer_;
};

}  // namespace tilefold::detail

// From the C ABI's structs to the library's own types. Whatever a struct can get wrong by itself is
// refused here; how the arguments fit together is the operation's to check.
#pragma once

#include <algorithm>
#include <array>

#include "api/status.hpp"
#include "api/verbose.hpp"
#include "base/error.hpp"
#include "tilefold/tilefold.h"

struct tilefold_conv : tilefold::impl::conv::Layer {
  tilefold_conv(tilefold::impl::api::ConvRecipe given, const tilefold::impl::Cpu& cpu)
      : Layer(given.weights, given.bias, given.settings, cpu), recipe(std::move(given)) {}

  tilefold::impl::api::ConvRecipe recipe;
};

struct tilefold_training_conv : tilefold::impl::conv::TrainingLayer {
  using TrainingLayer::TrainingLayer;
};

namespace tilefold::impl::api {

enum class Data { needed, unused };

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, " is NULL, but it is required");
  return *pointer;
}

// There is one version of each struct so far. When one grows, shorter ones get its defaults here,
// and the arrays of post-ops and operands must be stepped through by the size of their first.
template <class Struct>
const Struct& sized(const Struct* pointer, const char* name) {
  const Struct& value = required(pointer, name);
  if (value.size != sizeof(Struct)) {
    refuse(name, " has size ", value.size, ", but this version of the library knows only size ",
           sizeof(Struct), ": start from the struct's init function");
  }
  return value;
}

Pass to_pass(int32_t pass);
Shape to_shape(int32_t rank, const int64_t* extents, const char* name);
Tensor to_tensor(const tilefold_tensor* pointer, const char* name, Data data);
std::optional<Tensor> to_optional_tensor(const tilefold_tensor* pointer, const char* name,
                                         Data data);
std::vector<conv::PostOpSetting> to_post_ops(const tilefold_post_op* post_ops, size_t count);
conv::Settings to_settings(const tilefold_conv_options* pointer);

template <class Layer>
tilefold_status write_output_shape(const char* subject, const Layer* layer, int32_t rank,
                                   const int64_t* input_shape, int64_t* output_shape) {
  return guarded(subject, [&] {
    const Shape input = to_shape(rank, &required(input_shape, "input_shape"), "the input");
    const Shape output = required(layer, "the layer").output_shape(input);
    std::copy_n(output.extents.begin(), rank, &required(output_shape, "output_shape"));
  });
}

// For a call that takes no operands, and unless there is a place for it, no quantization.
Resources to_resources(const tilefold_call* pointer, Quantizations* quantization = nullptr);

// Starts the default pool's threads, if the call would use them.
void start_workers(const tilefold_call* call);

conv::TrainingCall to_training_call(int32_t pass, const tilefold_tensor* input,
                                    const tilefold_tensor* weights, const tilefold_tensor* bias,
                                    const tilefold_tensor* output, const tilefold_call* call,
                                    Data data);

// A call and the operands that it points to, held without allocating.
class CallArguments {
 public:
  CallArguments(const tilefold_tensor* input, const tilefold_tensor* output,
                const tilefold_call* pointer, Data data);
  CallArguments(const CallArguments&) = delete;
  CallArguments& operator=(const CallArguments&) = delete;

  const conv::Call& call() const { return call_; }

 private:
  conv::Call call_;
  alignas(Tensor) std::array<std::byte, kMaxPostOps * sizeof(Tensor)> operands_;
};

}  // namespace tilefold::impl::api

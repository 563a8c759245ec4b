// Local response normalisation. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <optional>

#include "tilefold/cpp/call.hpp"

namespace tilefold {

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

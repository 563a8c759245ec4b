// Instance and group norm for training. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/cpp/layer.hpp"

namespace tilefold {

/// See tilefold_group_norm. Many threads may use one at once.
class GroupNorm {
 public:
  /// With 0 groups, it is an instance norm.
  explicit GroupNorm(int64_t groups, float epsilon = 1e-5F)
      : layer_([=](tilefold_group_norm** norm) {
          return tilefold_group_norm_create(groups, epsilon, norm);
        }) {}

  void forward(const ConstTensor& input, const std::optional<ConstTensor>& scale,
               const std::optional<ConstTensor>& shift, const Tensor& output,
               const Tensor& statistics, const Call& call = {}) const {
    detail::call_c(tilefold_group_norm_forward, layer_.get(), input, scale, shift, output,
                   statistics, call);
  }

  void backward(const ConstTensor& grad_output, const ConstTensor& input,
                const std::optional<ConstTensor>& scale, const ConstTensor& statistics,
                const Tensor& grad_input, const std::optional<Tensor>& grad_scale = {},
                const std::optional<Tensor>& grad_shift = {}, const Call& call = {}) const {
    detail::call_c(tilefold_group_norm_backward, layer_.get(), grad_output, input, scale,
                   statistics, grad_input, grad_scale, grad_shift, call);
  }

 private:
  detail::Handle<tilefold_group_norm, tilefold_group_norm_destroy> layer_;
};

}  // namespace tilefold

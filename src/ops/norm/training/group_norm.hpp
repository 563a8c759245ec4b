// Group norm and its gradients, for a scale and a shift that change at every step. The forward pass
// reads the input twice, and the backward pass reads the input and the output's gradient twice.
#pragma once

#include "ops/norm/coefficients.hpp"

namespace tilefold::impl::norm {

// The statistics are the coefficients of the norm without its scale and its shift. The scale, the
// shift and their gradients have the shape (C), and any real type.
class GroupNorm : private Operation {
 public:
  struct Forward {
    Tensor input;
    std::optional<Tensor> scale;
    std::optional<Tensor> shift;
    Tensor output;
    Tensor statistics;
  };

  struct Backward {
    Tensor grad_output;
    Tensor input;
    std::optional<Tensor> scale;
    Tensor statistics;
    Tensor grad_input;
    std::optional<Tensor> grad_scale;
    std::optional<Tensor> grad_shift;
  };

  // With 0 groups, each channel is one.
  GroupNorm(int64_t groups, float epsilon, const Cpu& cpu);

  void forward(const Forward& tensors, const Resources& resources) const;
  void backward(const Backward& tensors, const Resources& resources) const;

  Explanation explain_forward(const Forward& tensors) const;

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& /*call*/) const override { return 0; }

  int64_t groups_;
  Coefficients coefficients_;
};

}  // namespace tilefold::impl::norm

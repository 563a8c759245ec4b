// Describes the gradient of the weights and the bias, which is a sum over all pixels of the batch.
#pragma once

#include <optional>

#include "base/cpu.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

// Its one tensor is the outputs' gradient, and `given_weights` is where the weights' gradient goes.
// Without that, only the bias gradient is wanted.
struct GradientProblem : Problem {
  std::optional<Strides> bias;
  bool is_exchanged = false;  // The input and the output's gradient have changed places.

  // The gradient is a transposed convolution's, whose outputs are this problem's inputs.
  bool filters_are_inputs = false;
};

inline GradientProblem with_long_rows(GradientProblem problem) {
  static_cast<Problem&>(problem) = with_long_rows(static_cast<const Problem&>(problem));
  return problem;
}

// A pointwise convolution's sum is the same with its two tensors exchanged. This gives it so if the
// inputs then fill the lanes better, or as well and the result needs no transposing.
GradientProblem in_faster_form(GradientProblem problem, const Target& target);

// Exchanges the two tensors of a pointwise problem without strides, or changes them back.
GradientProblem exchanged(GradientProblem problem);

}  // namespace tilefold::impl::conv

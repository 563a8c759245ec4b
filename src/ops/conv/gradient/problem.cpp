#include "ops/conv/gradient/problem.hpp"

#include <utility>

namespace tilefold::impl::conv {

GradientProblem in_faster_form(GradientProblem problem, const Target& target) {
  if (!problem.given_weights || problem.bias || problem.is_padded() ||
      volume(problem.along_axes(&Axis::taps)) > 1) {
    return problem;
  }
  const WeightLayout& weights = *problem.given_weights;
  const auto cost = [&](int64_t in_lanes, int64_t stride) {
    constexpr double kTransposing = 1.03;
    return double(round_up(in_lanes, target.lanes)) / double(in_lanes) *
           (stride == 1 ? 1 : kTransposing);
  };
  if (cost(problem.group_inputs, weights.strides.channel) >=
      cost(problem.group_outputs, weights.output)) {
    return problem;
  }
  problem.input = problem.input.of_every(problem.along_axes(&Axis::stride));
  for (Axis& axis : problem.axes) axis = {axis.output, axis.output};
  return exchanged(std::move(problem));
}

GradientProblem exchanged(GradientProblem problem) {
  WeightLayout& weights = problem.given_weights.value();
  std::swap(problem.input, problem.tensors[0]);
  std::swap(problem.group_inputs, problem.group_outputs);
  std::swap(weights.output, weights.strides.channel);
  problem.is_exchanged = !problem.is_exchanged;
  return problem;
}

}  // namespace tilefold::impl::conv

// This layer runs a convolution and its gradients, with weights that come with each call.
#pragma once

#include "ops/conv/geometry.hpp"
#include "ops/conv/plan.hpp"
#include "ops/conv/planning/planner.hpp"
#include "ops/core/operation.hpp"

namespace tilefold::impl::conv {

class TrainingLayer : public Operation {
 public:
  TrainingLayer(const Shape& weights, const Settings& settings, const Cpu& cpu);

  Shape output_shape(const Shape& input) const override { return geometry_.output_shape(input); }
  std::string command_line(const Call& call) const override;

  // With these, tests and benchmarks try other plans than the chosen one. `run_with` gives false if
  // the plan could not compute the right result from this data.
  const Shape& weight_shape() const { return geometry_.weights(); }
  Problem problem_of(const Call& call) const;
  GradientProblem gradient_problem_of(const Call& call, const Cpu& cpu) const;
  Menu menu(const Problem& problem) const { return full_menu(geometry_, problem, cpu_); }
  bool run_with(const Plan& plan, const Call& call) const;

 private:
  // A call starts with the fastest plan, or with the direct one if its data looks made by hand, so
  // that exact results are expected. If that plan gives up on the data, the call runs again with a
  // variant further down this list.
  enum Variant : int {
    kFastest,
    kDirect,
    kAnyWeights,  // It is direct, and takes weights that are not finite.
    kSparse,      // It is a weight gradient's, and goes first if the input has enough zeros.
    kOnlyBias,    // It sums the bias's gradient, where the weights' plan cannot.
  };

  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  void execute(const Plan& plan, const Call& call) const override;
  void make_ready(const Plan& plan, const Call& call) const override;
  void add_rivals(const Call& call, Explanation& explanation) const override;

  std::unique_ptr<Plan> make_gradient_plan(const Call& call, int variant, const Cpu& cpu) const;
  void validate_shapes(const Call& call) const;
  bool must_be_exact(const Call& call) const;
  bool sums_bias_apart(const Call& call) const;

  Geometry geometry_;
};

}  // namespace tilefold::impl::conv

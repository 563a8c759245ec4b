// This is the plan for pooling and its gradient. A task is a block of results by a panel of
// channels.
//
// Forward, a task is one sweep. Backward, it is two. The first notes in scratch what each window
// hands back: the place of its maximum, or its gradient over its divisor. In the second, each input
// gathers from the windows that hold it, so that every result is written once and summed in one
// order.
#pragma once

#include "ops/core/output_stage.hpp"
#include "ops/core/plan.hpp"
#include "ops/pool/blocking.hpp"
#include "ops/pool/sweep.hpp"

namespace tilefold::impl::pool {

class PoolPlan final : public Plan {
 public:
  PoolPlan(const Problem& problem, const Cpu& cpu, int workers);

  Explanation explain() const override;

 private:
  void compute(const Run& run) const override;
  void plan_forward(const Target& target);
  void plan_backward(const Target& target);
  void forward(const OutputBlock& block, const void* input) const;
  void backward(const OutputBlock& block, const void* input, const void* grad_output) const;
  void deliver(const OutputBlock& block, const Patch& source, const Patch& places) const;

  Problem problem_;
  Blocking blocking_;
  OutputStage output_;
  std::optional<Source> input_;
  std::optional<Source> grad_output_;
  Strides note_strides_;
  Slot<float> notes_;
  std::optional<Sweep> to_notes_;
  std::optional<Sweep> to_result_;
};

}  // namespace tilefold::impl::pool

// Runs one problem. A task is a block of results and a panel of channels.
//
// Forward, it is one sweep. Backward, a first sweep notes in scratch what each window hands back:
// the place of its maximum, or its gradient over its divisor. In a second, each input gathers from
// the windows that hold it, so that every result is written once and summed in one order.
#pragma once

#include "ops/core/output_stage.hpp"
#include "ops/pool/blocking.hpp"
#include "ops/pool/sweep.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::pool {

class Driver {
 public:
  Driver(const Problem& problem, const Cpu& cpu, int workers);

  const Workspace& workspace() const { return space_; }
  const Blocking& blocking() const { return blocking_; }
  bool stages() const;

  // `pointers` has the input, and the epilogue's tensors.
  void run(const conv::Pointers& pointers, const void* grad_output,
           const Resources& resources) const;

 private:
  void plan_forward(const Target& target);
  void plan_backward(const Target& target);
  void forward(const conv::OutputBlock& block) const;
  void backward(const conv::OutputBlock& block, const void* grad_output) const;
  void deliver(const conv::OutputBlock& block, const Patch& source, const Patch& places) const;

  Problem problem_;
  Blocking blocking_;
  Workspace space_;
  conv::OutputStage output_;
  std::optional<Source> input_;
  std::optional<Source> grad_output_;
  Strides note_strides_;
  Slot<float> notes_;
  std::optional<Sweep> to_notes_;
  std::optional<Sweep> to_result_;
};

}  // namespace tilefold::impl::pool

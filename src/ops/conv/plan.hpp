// ConvPlan is the base class of the plans for a convolution and its gradients. Each is made from a
// scheme, which holds the planner's choices, and adds the kernels and the scratch that follow.
#pragma once

#include <memory>

#include "base/cpu.hpp"
#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/input_copy.hpp"
#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/sparse/sampler.hpp"
#include "ops/core/output_meter.hpp"
#include "ops/core/plan.hpp"

namespace tilefold::impl::conv {

// A plan gives up, and sets Extras::spoiled, if weights that come with the call are not finite, or
// if Winograd's weight gradient is not accurate enough.
class ConvPlan : public Plan {
 public:
  Explanation explain() const override { return explanation_; }

  // Winograd's tile, or none if the plan is direct.
  const std::optional<Tile>& tile() const { return tile_; }

  // Makes a forward plan also fill the table of moments, for calls like this one.
  void measure_output(const Call& call, const Target& target);

  // It reads all of a pixel's channels. There is none without a prologue.
  const std::optional<InputProbe>& probe() const { return probe_; }

  // A weight gradient has one if a plan that skips zeros may be faster.
  const std::optional<ZeroSampler>& sampler() const { return sampler_; }
  void look_for_zeros(const Problem& problem, double most_share, const Target& target);

 protected:
  explicit ConvPlan(int workers) : Plan(workers) {}

  virtual void convolve(const Pointers& pointers, const Team& team, std::byte* shared) const = 0;

 private:
  friend std::unique_ptr<ConvPlan> make_plan(const Problem&, const Scheme&, const Cpu&);
  friend std::unique_ptr<ConvPlan> make_plan(const GradientProblem&, const GradientScheme&,
                                             const Cpu&);

  void compute(const Run& run) const final;

  std::optional<Tile> tile_;
  std::optional<OutputMeter> meter_;
  std::optional<InputProbe> probe_;
  std::optional<ZeroSampler> sampler_;
  Explanation explanation_;
};

std::unique_ptr<ConvPlan> make_plan(const Problem& problem, const Scheme& scheme, const Cpu& cpu);
std::unique_ptr<ConvPlan> make_plan(const GradientProblem& problem, const GradientScheme& scheme,
                                    const Cpu& cpu);

// `make_plan` chooses among these, each of which has a file of its own.
std::unique_ptr<ConvPlan> make_direct_plan(const Problem& problem, const DirectScheme& scheme,
                                           int workers, const Cpu& cpu);
std::unique_ptr<ConvPlan> make_depthwise_plan(const Problem& problem, const DepthwiseScheme& scheme,
                                              int workers, const Cpu& cpu);
std::unique_ptr<ConvPlan> make_winograd_plan(const Problem& problem, const WinogradScheme& scheme,
                                             int workers, const Cpu& cpu);
std::unique_ptr<ConvPlan> make_direct_gradient(const GradientProblem& problem,
                                               const GradientScheme& scheme, const Cpu& cpu);
std::unique_ptr<ConvPlan> make_winograd_gradient(const GradientProblem& problem,
                                                 const GradientScheme& scheme, const Cpu& cpu);

}  // namespace tilefold::impl::conv

// A convolution and its gradients, for weights that come with each call.
#pragma once

#include "ops/conv/driver.hpp"
#include "ops/conv/geometry.hpp"
#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/planning/planner.hpp"
#include "ops/core/plan_cache.hpp"

namespace tilefold::impl::conv {

// Each tensor, or its gradient, has the name that it has in the forward pass.
struct TrainingCall {
  Pass pass{};
  Tensor input;
  Tensor weights;
  std::optional<Tensor> bias;
  Tensor output;
  Resources resources{};
};

class TrainingLayer {
 public:
  TrainingLayer(const Shape& weights, const Settings& settings, const Cpu& cpu);

  Shape output_shape(const Shape& input) const { return geometry_.output_shape(input); }
  int64_t scratch_bytes(const TrainingCall& call) const;
  void prepare(const TrainingCall& call) const;
  void run(const TrainingCall& call) const;

  // For explaining plans, and for trying each of them.
  Problem problem_of(const TrainingCall& call) const;
  GradientProblem gradient_problem_of(const TrainingCall& call) const;
  Menu menu(const Problem& problem) const;
  bool run_with(const Driver& driver, const TrainingCall& call) const;
  const Geometry& geometry() const { return geometry_; }
  const Cpu& cpu() const { return cpu_; }

 private:
  // Hand-made data starts with `direct`. A driver that meets data that it cannot take says so, and
  // the call starts again with its entry's fallback.
  enum class Attempt { fastest, direct, any_weights };

  struct Entry {
    std::unique_ptr<Driver> driver;       // None for an empty batch.
    std::unique_ptr<Driver> bias_driver;  // Where the bias gradient takes a pass of its own.
    bool is_winograd = false;
    Attempt fallback = Attempt::any_weights;
    int64_t scratch_bytes = 0;
  };

  bool must_be_exact(const TrainingCall& call) const;
  void validate_shapes(const TrainingCall& call) const;
  Entry make_entry(const TrainingCall& call, Attempt attempt) const;
  Entry make_gradient_entry(const TrainingCall& call, Attempt attempt) const;
  std::shared_ptr<const Entry> find(const TrainingCall& call, Keep keep,
                                    Attempt attempt = Attempt::fastest) const;

  Cpu cpu_;
  Geometry geometry_;
  PlanCache<Entry> entries_;
};

}  // namespace tilefold::impl::conv

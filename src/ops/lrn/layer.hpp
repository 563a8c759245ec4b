// Local response normalisation: validate, plan, run. Many threads may use a layer at once.
#pragma once

#include <memory>
#include <optional>

#include "ops/lrn/driver.hpp"
#include "ops/core/plan_cache.hpp"

namespace tilefold::impl::lrn {

struct Call {
  Pass pass{};
  Tensor input;
  std::optional<Tensor> grad_output;
  Tensor result;
  Resources resources{};

  PerTensor<Tensor> tensors() const { return {input, grad_output.value_or(Tensor{}), result}; }
};

class Layer {
 public:
  Layer(const Settings& settings, const Target& target);

  const Settings& settings() const { return settings_; }

  void run(const Call& call) const;
  void prepare(const Call& call) const;
  int64_t scratch_bytes(const Call& call) const;
  Driver::Description describe(const Call& call) const;

 private:
  struct Plan {
    Workspace workspace;
    Slot<float> scratch{};
    std::unique_ptr<Driver> driver{};  // None for an empty tensor.
  };

  std::shared_ptr<const Plan> find(const Call& call, Keep keep) const;
  Plan make_plan(const Call& call) const;

  Settings settings_;
  Target target_;
  PlanCache<Plan> plans_;
};

}  // namespace tilefold::impl::lrn

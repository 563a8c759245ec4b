// Pooling: validate, plan, run. Many threads may use a layer at once.
#pragma once

#include "ops/core/plan_cache.hpp"
#include "ops/pool/driver.hpp"

namespace tilefold::impl::pool {

struct Call {
  Pass pass{};
  Tensor input;
  std::optional<Tensor> grad_output;
  Tensor result;
  std::span<const Tensor> operands{};
  Resources resources{};
};

class Layer {
 public:
  Layer(const Settings& settings, std::span<const conv::PostOpSetting> post_ops, const Cpu& cpu);

  Shape output_shape(const Shape& input) const { return pool::output_shape(settings_, input); }
  bool reads_input(Pass pass) const { return pass == Pass::forward || settings_.kind == Kind::max; }

  void run(const Call& call) const;
  void prepare(const Call& call) const;
  int64_t scratch_bytes(const Call& call) const;

  // There is none for tensors without channels.
  std::shared_ptr<const std::optional<Driver>> driver(const Call& call, Keep keep) const;

 private:
  void validate_pass(const Call& call) const;
  Problem problem_of(const Call& call) const;

  Settings settings_;
  Cpu cpu_;
  conv::PostOpChain post_ops_;
  PlanCache<std::optional<Driver>> drivers_;
};

}  // namespace tilefold::impl::pool

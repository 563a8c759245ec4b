// This layer runs local response normalisation and its gradient. It checks calls and chooses plans.
#pragma once

#include "ops/core/operation.hpp"
#include "ops/lrn/problem.hpp"

namespace tilefold::impl::lrn {

class Layer : public Operation {
 public:
  Layer(const Settings& settings, const Cpu& cpu);

  std::string command_line(const Call& call) const override;

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;

  Settings settings_;
};

}  // namespace tilefold::impl::lrn

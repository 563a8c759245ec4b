// Softmax along the call's axis: y = exp(x - max(x)) / sum(exp(x - max(x))).
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::softmax {

class Softmax : public Operation {
 public:
  explicit Softmax(const Cpu& cpu) : Operation(cpu) {}

  std::string command_line(const Call& call) const override;

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;
  bool works_in_place() const override { return true; }
};

}  // namespace tilefold::impl::softmax

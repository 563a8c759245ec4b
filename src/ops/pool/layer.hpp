// This layer runs max or average pooling and its gradient. It checks calls and makes their plans.
#pragma once

#include "ops/core/operation.hpp"
#include "ops/pool/problem.hpp"

namespace tilefold::impl::pool {

class Layer : public Operation {
 public:
  Layer(const Settings& settings, std::span<const PostOpSetting> post_ops, const Cpu& cpu);

  Shape output_shape(const Shape& input) const override {
    return pool::output_shape(settings_, input);
  }
  std::string command_line(const Call& call) const override;
  bool gradient_reads_input() const override { return settings_.kind == Kind::max; }

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;

  Problem problem_of(const Call& call) const;

  Settings settings_;
  // These are kept for the log. Their operands' data pointers are no longer valid.
  std::vector<PostOpSetting> post_op_settings_;
};

}  // namespace tilefold::impl::pool

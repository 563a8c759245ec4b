#pragma once

#include "ops/conv/driver.hpp"
#include "ops/conv/gradient/scheme.hpp"

namespace tilefold::impl::conv {

std::unique_ptr<Driver> make_direct_gradient(const GradientProblem& problem,
                                             const GradientPlan& plan, const Cpu& cpu);
std::unique_ptr<Driver> make_winograd_gradient(const GradientProblem& problem,
                                               const GradientPlan& plan, const Cpu& cpu);

inline std::unique_ptr<Driver> make_gradient_driver(const GradientProblem& problem,
                                                    const GradientPlan& plan, const Cpu& cpu) {
  if (plan.order.tile) return make_winograd_gradient(problem, plan, cpu);
  return make_direct_gradient(with_long_rows(problem), plan, cpu);
}

}  // namespace tilefold::impl::conv

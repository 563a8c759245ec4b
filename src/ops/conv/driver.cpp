#include "ops/conv/driver.hpp"

namespace tilefold::impl::conv {

std::unique_ptr<Driver> Driver::make(const Problem& problem, const Plan& plan, const Cpu& cpu) {
  if (const WinogradPlan* winograd = plan.winograd()) {
    return make_winograd_driver(problem, *winograd, plan.workers, cpu);
  }
  if (skips_zero_inputs(problem, cpu)) return make_single_pixel_driver(problem, plan.workers, cpu);
  return make_direct_driver(with_long_rows(problem), std::get<DirectPlan>(plan.method),
                            plan.workers, cpu);
}

bool Driver::run(Pointers pointers, const Resources& resources) const {
  std::atomic<bool> spoiled = false;
  pointers.spoiled = &spoiled;
  space_.use(
      resources, [&](const Team& team, std::byte* shared) { compute(pointers, team, shared); },
      pointers.denormals);
  return !spoiled;
}

}  // namespace tilefold::impl::conv

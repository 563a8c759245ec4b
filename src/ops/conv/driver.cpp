#include "ops/conv/driver.hpp"

namespace tilefold::impl::conv {

std::unique_ptr<Driver> Driver::make(const Problem& problem, const Plan& plan, const Cpu& cpu) {
  if (const WinogradPlan* winograd = plan.winograd()) {
    return make_winograd_driver(problem, *winograd, plan.workers, cpu);
  }
  return make_direct_driver(with_long_rows(problem), std::get<DirectPlan>(plan.method),
                            plan.workers, cpu);
}

void Driver::run(const Pointers& pointers, const Executor& executor, std::byte* scratch) const {
  std::byte* shared = scratch + -reinterpret_cast<uintptr_t>(scratch) % kLineBytes;
  compute(pointers, Team(executor, workers_, shares_.in(shared)), shared);
}

}  // namespace tilefold::impl::conv

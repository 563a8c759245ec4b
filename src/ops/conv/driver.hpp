// A plan with its kernels generated: all that a call needs but its memory.
#pragma once

#include <memory>

#include "base/cpu.hpp"
#include "base/executor.hpp"
#include "base/scratch.hpp"
#include "ops/conv/plan.hpp"

namespace tilefold::impl::conv {

class Driver {
 public:
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  static std::unique_ptr<Driver> make(const Problem& problem, const Plan& plan, const Cpu& cpu);

  int64_t scratch_bytes() const {
    return kLineBytes + shared_.bytes() + capped_product(workers_, private_.bytes());
  }

  // Neither allocates nor throws. `scratch` may have any alignment.
  void run(const Pointers& pointers, const Executor& executor, std::byte* scratch) const;

 protected:
  explicit Driver(int workers) : workers_(workers), shares_(shared_.add<Team::Share>(workers)) {}

  virtual void compute(const Pointers& pointers, const Team& team, std::byte* shared) const = 0;

  std::byte* scratch_of(int worker, std::byte* shared) const {
    return shared + shared_.bytes() + worker * private_.bytes();
  }

  ScratchLayout shared_;
  ScratchLayout private_;  // Each worker has one of these.

 private:
  int workers_;
  Slot<Team::Share> shares_;
};

std::unique_ptr<Driver> make_direct_driver(const Problem& problem, const DirectPlan& plan,
                                           int workers, const Cpu& cpu);
std::unique_ptr<Driver> make_winograd_driver(const Problem& problem, const WinogradPlan& plan,
                                             int workers, const Cpu& cpu);

}  // namespace tilefold::impl::conv

// A plan with its kernels generated: all that a call needs but its memory.
#pragma once

#include <memory>

#include "base/cpu.hpp"
#include "ops/conv/planning/scheme.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

class Driver {
 public:
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  static std::unique_ptr<Driver> make(const Problem& problem, const Plan& plan, const Cpu& cpu);

  const Workspace& workspace() const { return space_; }

  // Gives false if its plan cannot take the data, and what it wrote is then of no use. That happens
  // for given weights that are not finite, and for a weight gradient that Winograd gets wrong.
  bool run(Pointers pointers, const Resources& resources) const;

 protected:
  explicit Driver(int workers) : space_(workers) {}

  // It allocates nothing, and throws only if it is interrupted.
  virtual void compute(const Pointers& pointers, const Team& team, std::byte* shared) const = 0;

  Workspace space_;
};

std::unique_ptr<Driver> make_direct_driver(const Problem& problem, const DirectPlan& plan,
                                           int workers, const Cpu& cpu);
bool skips_zero_inputs(const Problem& problem, const Cpu& cpu);
std::unique_ptr<Driver> make_single_pixel_driver(const Problem& problem, int workers,
                                                 const Cpu& cpu);
std::unique_ptr<Driver> make_winograd_driver(const Problem& problem, const WinogradPlan& plan,
                                             int workers, const Cpu& cpu);

}  // namespace tilefold::impl::conv

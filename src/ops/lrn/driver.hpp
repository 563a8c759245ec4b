// The ways through a problem. They add in the same order, and so give the same bits.
#pragma once

#include <memory>
#include <string>

#include "base/cpu.hpp"
#include "ops/lrn/problem.hpp"

namespace tilefold::impl::lrn {

// Taking a task waits for the stores before it, which a shorter one would not hide.
constexpr int64_t kTaskFloats = 32 << 10;

class Driver {
 public:
  struct Description {
    std::string name;
    std::string details;
    std::string reason;
  };

  virtual ~Driver() = default;
  virtual Description describe() const = 0;
  virtual int64_t task_count() const = 0;

  // One worker's part. `scratch` is its own, and starts on a cache line.
  virtual void work(const PerTensor<Pointer>& data, Team::Tasks tasks, float* scratch) const = 0;
};

// Each driver's floats of scratch suffice for a worker at any batch size and in any layout.

// For a window along one axis that fits in registers. It needs no scratch.
bool can_stream(const Problem& problem, const Target& target);
std::unique_ptr<Driver> make_streams(const Problem& problem, const Target& target);

// For a short window along one axis, across rows that are contiguous in every tensor.
bool can_sweep(const Problem& problem);
int64_t sweep_scratch(const Problem& problem);
std::unique_ptr<Driver> make_sweep(const Problem& problem, const Target& target, int workers);

// For any problem.
int64_t tiles_scratch(const Problem& problem);
std::unique_ptr<Driver> make_tiles(const Problem& problem, const Target& target);

}  // namespace tilefold::impl::lrn

// LRN has three kinds of plan: streams, a sweep and tiles. This file has their base class and the
// functions that make them. All three add in the same order, and so give the same bits.
#pragma once

#include <memory>

#include "base/cpu.hpp"
#include "ops/core/plan.hpp"
#include "ops/lrn/problem.hpp"

namespace tilefold::impl::lrn {

// The floats that a task should cover. Taking the next task waits for the stores of the last, and
// in shorter tasks that wait would show.
constexpr int64_t kTaskFloats = 32 << 10;

class LrnPlan : public Plan {
 protected:
  LrnPlan(int workers, int64_t scratch_floats)
      : Plan(workers), floats_(scratch_.each.add<float>(scratch_floats)) {}

  virtual int64_t task_count() const = 0;

  // Does one worker's part. `scratch` is its own, and starts on a cache line.
  virtual void work(const PerTensor<Pointer>& data, Team::Tasks tasks, float* scratch) const = 0;

 private:
  void compute(const Run& run) const final {
    PerTensor<Pointer> data;
    std::ranges::transform(tensors_of(run.call), data.begin(), [](const Tensor& tensor) {
      return Pointer{tensor.data, tensor.type};
    });
    run.team.run(task_count(), [&](int worker, Team::Tasks tasks) {
      work(data, tasks, floats_.in(scratch_.of_worker(worker, run.shared)));
    });
  }

  Slot<float> floats_;
};

// The functions named *_scratch give the floats that a worker needs at any batch size and layout.

// Streams suit a window along one axis that fits in registers. They need no scratch.
bool can_stream(const Problem& problem, const Target& target);
std::unique_ptr<Plan> make_streams(const Problem& problem, const Target& target, int workers);

// A sweep suits a short window along one axis, across rows that are contiguous in every tensor.
bool can_sweep(const Problem& problem);
int64_t sweep_scratch(const Problem& problem);
std::unique_ptr<Plan> make_sweep(const Problem& problem, const Target& target, int workers);

// Tiles suit any problem.
int64_t tiles_scratch(const Problem& problem);
std::unique_ptr<Plan> make_tiles(const Problem& problem, const Target& target, int workers);

}  // namespace tilefold::impl::lrn

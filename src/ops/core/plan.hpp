// A plan is the whole decision on how to run an operation on tensors of some shapes and layouts,
// with some number of workers. It owns its generated kernels and the layout of its scratch. Nothing
// after it chooses again, and running it allocates nothing.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/word.hpp"
#include "ops/core/call.hpp"
#include "ops/core/explanation.hpp"

namespace tilefold::impl {

// The extras are what an operation hands to its plan beside the call. They come anew with each
// call, because equal operations share their plans and a plan thus cannot keep them.
struct Extras {
  void* const* tensors = nullptr;  // The epilogue's: the result, and then the post-ops' operands.

  // An operation that holds its weights has them in the forms that kernels read.
  const Word* weights = nullptr;
  const Word* transformed_weights = nullptr;
  const Word* float_weights = nullptr;  // For a plan that transforms them as it goes.
  const int32_t* tap_sums = nullptr;
  const float* input_weights = nullptr;  // How much each input channel counts in an error.

  Denormals denormals = Denormals::flushed;

  // A plan sets this if it cannot compute the right result from this call's data. The operation
  // must then discard what was written and use another plan.
  std::atomic<bool>* spoiled = nullptr;
};

class Plan {
 public:
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  // Runs a call. It throws only if it is interrupted, or must borrow scratch and finds no memory.
  void run(const Call& call, const Extras& extras) const {
    const auto body = [&](const Team& team, std::byte* shared) {
      compute({call, extras, team, shared});
    };
    scratch_.use(call.resources, body, extras.denormals);
  }

  virtual Explanation explain() const = 0;

  const Scratch& scratch() const { return scratch_; }

  // Gives the bytes of scratch that a caller must bring, if it brings any. It is 0 unless the plan
  // came from `with_scratch_demand`.
  int64_t scratch_bytes() const { return scratch_demand_; }

 protected:
  // One call, with its workers and the start of its scratch.
  struct Run {
    const Call& call;
    const Extras& extras;
    const Team& team;
    std::byte* shared;
  };

  explicit Plan(int workers) : scratch_(workers) {}

  virtual void compute(const Run& run) const = 0;

  Scratch scratch_;
  int64_t scratch_demand_ = 0;

 private:
  friend std::unique_ptr<Plan> with_scratch_demand(std::unique_ptr<Plan>, int64_t);
};

// Makes a plan demand its scratch, as it must if the API lets callers ask how much to bring. Other
// plans borrow what the caller's lacks. `allowance` is a bound on the plans for all batch sizes, so
// that a caller can use one buffer for them all.
std::unique_ptr<Plan> with_scratch_demand(std::unique_ptr<Plan> plan, int64_t allowance);

// Makes the plan for empty tensors. It does nothing, but reports the scratch of other batch sizes.
std::unique_ptr<Plan> make_idle_plan(int64_t allowance = 0);

}  // namespace tilefold::impl

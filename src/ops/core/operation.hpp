// An operation is a formula with its options, such as one convolution layer. It checks calls, and
// makes a plan for each set of shapes that it meets. This class has the steps that all operations
// share: finding the plan, checking the caller's memory, and running. Many threads may call it at
// once.
//
// A new operation defines `make_plan`. The other virtual functions have defaults.
#pragma once

#include <memory>
#include <string>
#include <typeinfo>

#include "base/cpu.hpp"
#include "ops/core/plan.hpp"
#include "ops/core/plan_cache.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl {

class Operation {
 public:
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  void run(const Call& call) const;

  // These three read no tensor's data. After `prepare`, running the same call allocates nothing.
  void prepare(const Call& call) const;
  int64_t scratch_bytes(const Call& call) const;
  Explanation explain(const Call& call) const;

  // Gives the output's shape, or refuses an input that does not suit the operation.
  virtual Shape output_shape(const Shape& input) const { return input; }

  // Whether the gradient needs the input's values, and not only its shape.
  virtual bool gradient_reads_input() const { return true; }

  // Gives the arguments with which the `tilefold` command repeats the call, for the log. An
  // operation that gives none is not logged.
  virtual std::string command_line(const Call& /*call*/) const { return {}; }

  // A network keeps its steps' plans itself, and has checked their memory. So it plans with the
  // first of these, which bypasses the cache, and runs with the second.
  std::unique_ptr<Plan> plan_for(const Call& call) const;
  void run_planned(const Plan& plan, const Call& call) const { execute(plan, call); }

  // Does whatever the first run of a plan would otherwise do. `prepare` calls it.
  virtual void make_ready(const Plan& /*plan*/, const Call& /*call*/) const {}

  // Gives a text that is equal for all calls, of this or another operation, that one plan serves.
  std::string plan_key(const Call& call) const;

  const Cpu& cpu() const { return cpu_; }

 protected:
  explicit Operation(const Cpu& cpu) : cpu_(cpu) {}

  // Makes the plan for a call, or refuses tensors that do not suit the operation. The plan is
  // reused for all calls with the same pass, variant, workers, shapes, strides and types.
  virtual std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const = 0;

  // Checks the parts of a call other than its tensors, and gives the variant: a number for whatever
  // else sways the plan. It is called before every use of a plan. The default refuses operands and
  // quantization, and gives 0.
  virtual int variant_of(const Call& call) const;

  // Whether the output may be the very same view as the input.
  virtual bool works_in_place() const { return false; }

  // Computes the result, which is known to have elements, and to overlap no other tensor unless the
  // call is in place. The default is `run_plan` with no extras.
  virtual void execute(const Plan& plan, const Call& call) const { run_plan(plan, call, {}); }

  // Adds to an explanation the other schemes that the planner considered.
  virtual void add_rivals(const Call& /*call*/, Explanation& /*explanation*/) const {}

  // Shares plans with every operation of the same class that gives equal parts. They must be all
  // that `make_plan` depends on beside its arguments. A constructor calls this last.
  template <class... Parts>
  void share_plans(const Parts&... parts) {
    plans_.share_among_equal(std::string_view(typeid(*this).name()), cpu_, parts...);
  }

  std::shared_ptr<const Plan> find_plan(const Call& call, int variant, Keep keep) const;

  // Adds the post-ops' tensors to the extras, runs the plan, and pads blocked channels.
  void run_plan(const Plan& plan, const Call& call, Extras extras) const;

  Cpu cpu_;
  PostOpChain post_ops_;

 private:
  std::unique_ptr<Plan> plan_for(const Call& call, int variant) const;

  PlanCache<Plan> plans_;
};

}  // namespace tilefold::impl

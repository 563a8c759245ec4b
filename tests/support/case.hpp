// A convolution with its data between guard pages, and the reference's verdict on a result.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/reference.hpp"
#include "ops/conv/layer.hpp"
#include "tests/support/arena.hpp"

namespace tilefold::impl {

struct CasePostOp {
  PostOpKind kind{};
  float alpha = 0;
  float beta = 0;
  cli::Shape operand_shape{};
  Order order = Order::channels_last;
  bool per_call = false;
};

struct CaseSpec {
  cli::ConvShape shape;
  bool bias = true;
  Order input = Order::channels_last;
  Order output = Order::channels_last;
  Order weights = Order::channels_first;
  std::vector<CasePostOp> post_ops{};
  bool guard_start = false;

  std::string text() const;
};

// A padded 3x3 layer on square images.
CaseSpec spec_3x3(int64_t batch, int64_t inputs, int64_t outputs, int64_t size);

// A random problem of a few hundred thousand multiplications at most, for a property test.
CaseSpec draw_case(bool for_winograd);

// Tiny caches make small problems take the paths of large ones.
Cpu draw_small_cpu(const Target& target);

// Puts NaN or an infinity somewhere in it.
void plant_non_finite(const cli::View& tensor);

// How far off Winograd may leave a sum of this many products of the small integers.
double winograd_slack(int64_t terms);

class Case {
 public:
  // The data are small integers, so that direct sums are exact. They may be changed before `run`.
  explicit Case(const CaseSpec& spec);

  const cli::View& input() const { return reference_.input; }
  const cli::View& weights() const { return reference_.weights; }

  std::unique_ptr<conv::Layer> make_layer(const Cpu& cpu, bool winograd = false) const;
  conv::Call call(int workers) const;

  // Gives the outputs in logical order. Throws if anything else was written.
  std::vector<float> run(const conv::Layer& layer, const conv::Plan& plan) const;

  std::vector<double> exact_outputs() const;

  // Describes the first output that is wrong, if any is.
  std::string fault(const std::vector<float>& outputs, bool is_winograd) const;

 private:
  CaseSpec spec_;
  Arena arena_;
  cli::ConvReference reference_;
  cli::View output_;
  cli::View old_output_;
  std::vector<Tensor> operands_;
  mutable std::array<std::vector<cli::Expected>, 2> expected_;  // For direct and for Winograd.
};

}  // namespace tilefold::impl

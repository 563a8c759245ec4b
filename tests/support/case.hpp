// A convolution with its data between guard pages, and the reference's verdict on a result.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ops/conv/layer.hpp"
#include "reference/conv.hpp"
#include "reference/quantization.hpp"
#include "tests/support/arena.hpp"

namespace tilefold::impl {

struct CasePostOp {
  PostOpKind kind{};
  float alpha = 0;
  float beta = 0;
  reference::Shape operand_shape{};
  Order order = Order::channels_last;
  bool per_call = false;
  Type type = Type::f32;   // The operand's type.
  int32_t zero_point = 0;  // Only a sum has one.
};

struct CaseTypes {
  Type input = Type::f32;
  Type weights = Type::f32;
  Type output = Type::f32;
  Type bias = Type::f32;
  std::optional<Type> sum{};
};

// All that states a test's convolution: its shape, layouts, types, post-ops and scales.
struct CaseSpec {
  reference::ConvShape shape;
  bool bias = true;
  Order input = Order::channels_last;
  Order output = Order::channels_last;
  Order weights = Order::channels_first;
  std::vector<CasePostOp> post_ops{};
  bool guard_start = false;
  CaseTypes types{};
  reference::PerTensor<reference::Quantizer> quantization{};

  std::string text() const;
};

// A padded 3x3 layer on square images.
CaseSpec spec_3x3(int64_t batch, int64_t inputs, int64_t outputs, int64_t size);

// F(height,3) x F(width,3).
inline conv::Tile tile_3x3(int64_t height, int64_t width) {
  return {{1, 1, height, width}, {1, 1, 3, 3}};
}

// A random problem of a few hundred thousand multiplications at most, for a property test.
CaseSpec draw_case(bool for_winograd);

// The same with tensors of f32, bf16 and f16, and with a bias and operands of any type.
CaseSpec draw_real_case(bool for_winograd);

// The same in int8. The second gives it other scales and zero points.
CaseSpec draw_int8_case(bool for_winograd = false);
void draw_quantization(CaseSpec& spec);

// A CPU with tiny caches, so that small problems take the paths of large ones.
Cpu draw_small_cpu(const Target& target);

// Puts NaN or an infinity somewhere in the tensor.
void plant_non_finite(const reference::View& tensor);

// Gives small integers a last digit that a narrower type would lose. Sums stay exact in f32.
void add_last_digit(const reference::View& tensor, Type type);

// Whether the values are the same, with NaN equal to itself and the signs of zeros told apart.
bool same_values(const std::vector<double>& a, const std::vector<double>& b);

// Whether the call's plan skips the zeros in its input, if it has enough.
inline bool skips_zeros(const Operation& layer, const Call& call) {
  return layer.explain(call).plan.details.find("zeros skipped") != std::string::npos;
}

// How far off Winograd may leave a sum of this many products of the small integers.
double winograd_slack(int64_t terms);

class Case {
 public:
  // The data are small integers, so that direct sums are exact. They may be changed before `run`.
  explicit Case(const CaseSpec& spec);

  const reference::View& input() const { return reference_.input; }
  const reference::View& weights() const { return reference_.weights; }

  std::unique_ptr<conv::Layer> make_layer(const Cpu& cpu, bool winograd = false,
                                          const std::vector<PostOpSetting>& prologue = {}) const;
  void set_weights_of(conv::Layer& layer, int workers) const;
  Call call(int workers) const;

  // These give the outputs in logical order, and throw if anything else was written.
  std::vector<double> run(const conv::Layer& layer, const conv::Scheme& scheme) const;
  std::vector<double> run(const conv::Layer& layer, int workers) const;
  std::vector<double> run(Call arguments, int64_t scratch_bytes,
                          const std::function<void(const Call&)>& compute) const;

  // Checks the outputs of each plan, or of `most` that are drawn, until one has a fault.
  using Check = std::function<std::string(const std::vector<double>&, const conv::Scheme&)>;
  std::string for_each_plan(const Cpu& cpu, bool winograd, const Check& check,
                            int64_t most = kHuge) const;
  std::string fault_of_plans(const Cpu& cpu, bool winograd, int64_t most = kHuge) const;

  std::vector<double> exact_outputs() const;

  // Describes the first output that is wrong, if any is.
  std::string fault(const std::vector<double>& outputs, bool is_winograd) const;

 private:
  std::optional<Tensor> stored_bias() const;
  std::vector<reference::Expected> expected_reals(bool is_winograd) const;
  std::vector<reference::Expected> expected_of_int8() const;

  CaseSpec spec_;
  Arena arena_;
  reference::ConvReference reference_;
  reference::View output_;
  reference::View old_output_;
  std::vector<Tensor> operands_;
  mutable std::array<std::vector<reference::Expected>, 2>
      expected_;  // For direct and for Winograd.
};

}  // namespace tilefold::impl

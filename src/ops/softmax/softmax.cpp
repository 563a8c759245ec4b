#include "ops/softmax/softmax.hpp"

#include <numbers>

#include "ops/core/command_line.hpp"
#include "ops/core/reduce_map/plan.hpp"

namespace tilefold::impl::softmax {
namespace {

using jit::Vec;
using reduce_map::Vecs;

// Gives exp(x) for x <= 0, and NaN for NaN. It takes half the arithmetic of math::exp: nothing can
// overflow, and ln 2 need not be more exact than x, which is a rounded difference.
Vec exp_of_difference(Vec x) {
  // Adding this rounds to an integer n, and leaves the biased exponent of 2^n in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kUnderflow = -88;  // Here n is -127, whose power of two comes out as 0.
  constexpr int kFractionBits = 23;
  const Vec bounded = max(kUnderflow, x);
  const Vec rounded = fma(bounded, std::numbers::log2e_v<float>, kRounder);
  const Vec r = fnma(rounded - kRounder, std::numbers::ln2_v<float>, bounded);

  // This is a minimax fit to exp(r) for |r| <= ln 2 / 2, with a relative error of 1e-7.
  Vec series = x.builder->variable(0.00829030667F);
  for (const float coefficient : {0.0418979749F, 0.166676372F, 0.499991506F, 0.999999702F, 1.F}) {
    series = fma(series, r, coefficient);
  }
  return series * shift_left(rounded, kFractionBits);
}

// A NaN, or an infinite maximum, makes some difference NaN. The sum then spreads it over the row.
std::array<reduce_map::Round, 2> rounds() {
  return {{{.reductions = {{reduce_map::Fold::max}},
            .map = [](Vec x, const Vecs& highest) { return exp_of_difference(x - highest[0]); }},
           {.reductions = {{reduce_map::Fold::sum}},
            .statistics = [](const Vecs& sum, const Vecs&) { return Vecs{1.F / sum[0]}; },
            .map = [](Vec power, const Vecs& scale) { return power * scale[0]; }}}};
}

int counted_from_first(const Call& call) {
  const Shape& shape = call.input.shape;
  if (shape.rank == 0) refuse("the input has shape (), but it must have at least one axis");
  if (call.axis < -shape.rank || call.axis >= shape.rank) {
    refuse("axis is ", call.axis, ", but for the input's shape ", shape, " it must be ",
           -shape.rank, " to ", shape.rank - 1);
  }
  return call.axis < 0 ? call.axis + shape.rank : call.axis;
}

}  // namespace

// The variant is the axis.
int Softmax::variant_of(const Call& call) const {
  Operation::variant_of(call);
  return counted_from_first(call);
}

std::unique_ptr<Plan> Softmax::make_plan(const Call& call, int variant, const Cpu& cpu) const {
  Roles(call).require_real_and_alike(call.input.shape);
  return reduce_map::make_plan(call, AxisSet().set(variant), rounds(), cpu);
}

std::string Softmax::command_line(const Call& call) const {
  const Shape& shape = call.input.shape;
  return concat("--softmax --sdt=", call.input.type, " --ddt=", call.output.type,
                layout_flags(call.input, nullptr, call.output),
                " --axis=", counted_from_first(call), " ", crossed(shape.extents, shape.rank));
}

}  // namespace tilefold::impl::softmax

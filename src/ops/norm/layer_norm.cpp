// A row is measured as kernels/common/moments.hpp says, with a round for each step.
#include "ops/norm/layer_norm.hpp"

#include <cmath>
#include <limits>

#include "kernels/common/math.hpp"
#include "kernels/common/moments.hpp"
#include "ops/core/reduce_map/plan.hpp"
#include "ops/norm/parameters.hpp"

namespace tilefold::impl::norm {
namespace {

using jit::Vec;
using reduce_map::Fold;
using reduce_map::Round;
using reduce_map::Vecs;

Vec magnitude(Vec x, const Vecs& /*earlier*/) { return math::abs(x); }
Vec square(Vec x, const Vecs& /*earlier*/) { return x * x; }

// Epsilon is scaled with the data, so it counts as part of the peak, lest it overflow.
Vec gain_of_row(Vec peak, float epsilon) { return gain_for(max(std::sqrt(epsilon), peak)); }

// Beside huge data, the scaled epsilon underflows. A floor then keeps a constant row from 0 / 0.
Vec inverse_deviation(Vec variance, Vec gain, float epsilon) {
  const float floor = epsilon > 0 ? std::numeric_limits<float>::min() : 0.F;
  return 1.F / sqrt(max(floor, fma(gain * epsilon, gain, variance)));
}

std::vector<Round> rms_rounds(int64_t columns, float epsilon) {
  const auto count = static_cast<float>(columns);
  const auto times = [](Vec x, const Vecs& factor) { return x * factor[0]; };
  const auto gain = [=](const Vecs& peak, const Vecs&) {
    return Vecs{gain_of_row(peak[0], epsilon)};
  };
  const auto scale = [=](const Vecs& squares, const Vecs& earlier) {
    return Vecs{inverse_deviation(squares[0] / count, earlier[0], epsilon)};
  };
  return {{{{Fold::max, magnitude}}, gain, times}, {{{Fold::sum, square}}, scale, times}};
}

std::vector<Round> centered_rounds(int64_t columns, float epsilon) {
  const auto count = static_cast<float>(columns);
  const float shrink = shrink_for(columns);
  const auto shrunk = [=](Vec x, const Vecs&) { return x * shrink; };
  const auto below_first = [=](Vec x, const Vecs& first) { return fnma(x, shrink, first[1]); };
  const auto gain_and_pivot = [=](const Vecs& totals, const Vecs& first) {
    const Vec gain = gain_of_row(totals[0], epsilon);
    const Vec pivot = fnma(totals[1], 1 / (shrink * count), first[0]);
    return Vecs{gain, fnma(pivot, gain, 0.F)};
  };
  const auto scale_and_mean = [=](const Vecs& totals, const Vecs& earlier) {
    const Vec mean = totals[0] / count;
    const Vec scale = inverse_deviation(fnma(mean, mean, totals[1] / count), earlier[0], epsilon);
    return Vecs{scale, fnma(mean, scale, 0.F)};
  };
  const auto linear = [](Vec x, const Vecs& terms) { return fma(x, terms[0], terms[1]); };
  return {{{{Fold::first}, {Fold::first, shrunk}}},
          {{{Fold::max, magnitude}, {Fold::sum, below_first}}, gain_and_pivot, linear},
          {{{Fold::sum}, {Fold::sum, square}}, scale_and_mean, linear}};
}

}  // namespace

LayerNorm::LayerNorm(Range axes, bool subtracts_mean, float epsilon, const Cpu& cpu)
    : Operation(cpu), axes_(axes), subtracts_mean_(subtracts_mean), epsilon_(epsilon) {
  require_epsilon(epsilon);
  share_plans(axes.begin, axes.end, subtracts_mean, epsilon);
}

std::unique_ptr<Plan> LayerNorm::make_plan(const Call& call, int /*variant*/,
                                           const Cpu& cpu) const {
  const Shape& shape = call.input.shape;
  if (axes_.begin < 0 || axes_.size() < 1 || axes_.end > shape.rank) {
    refuse("the norm takes ", axes_.size(), " axes from axis ", axes_.begin,
           " on, but the input has shape ", shape);
  }
  Roles(Call{.input = call.input, .output = call.output}).require_real_and_alike(shape);
  Shape row{static_cast<int>(axes_.size())};
  std::copy_n(shape.extents.begin() + axes_.begin, row.rank, row.extents.begin());
  require_scale_and_shift(call, row);
  const auto rounds = subtracts_mean_ ? centered_rounds : rms_rounds;
  return reduce_map::make_plan(call, axes_in(axes_), rounds(row.elements(), epsilon_), cpu);
}

}  // namespace tilefold::impl::norm

#include "ops/conv/problem.hpp"

#include <algorithm>
#include <bit>

namespace tilefold::impl::conv {
namespace {

bool is_idle(const Axis& axis) {
  return axis.output == 1 && axis.taps == 1 && axis.padding == 0 && axis.phases == 1;
}

bool can_merge(const Problem& problem, int outer, int inner) {
  const Axis& a = problem.axes[outer];
  const Axis& b = problem.axes[inner];
  const auto continues = [&](const Strides& tensor) {
    return tensor.pixel[outer] == tensor.pixel[inner] * b.output;
  };
  const auto is_pointwise = [](const Axis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.phases == 1 && axis.padding == 0 &&
           axis.input == axis.output;
  };
  return is_pointwise(a) && is_pointwise(b) && continues(problem.input) &&
         std::ranges::all_of(problem.tensors, continues) &&
         std::ranges::all_of(problem.prologue.operands, continues);
}

// Removes the axis `gone`, and moves the axes outside it inwards by one.
void drop_axis(Problem& problem, int gone) {
  const auto drop = [gone](auto& per_axis) {
    std::shift_right(per_axis.begin(), per_axis.begin() + gone + 1, 1);
    per_axis[0] = {};
  };
  drop(problem.axes);
  drop(problem.input.pixel);
  for (Strides& tensor : problem.tensors) drop(tensor.pixel);
  for (Strides& operand : problem.prologue.operands) drop(operand.pixel);
}

}  // namespace

// A layer that holds its bias has made each -0 in it +0.
bool Problem::unsigns_zeros() const {
  if (post_ops.empty() || is_int8()) return false;
  const PostOp& first = post_ops[0];
  return (has_bias && !given_weights) ||
         (first.kind == kUnsignZeros.kind && first.alpha == kUnsignZeros.alpha &&
          std::bit_cast<uint32_t>(first.beta) == 0);
}

Problem in_plain_form(Problem problem) {
  const Point elements = problem.elements_of(problem.along_axes(&Axis::output));
  problem.input = Strides::dense(problem.along_axes(&Axis::input), problem.input_channels(),
                                 problem.value_type());
  problem.prologue = {};
  problem.tensors = {Strides::dense(elements, problem.output_channels())};
  problem.post_ops.clear();
  problem.has_bias = false;
  return problem;
}

Problem with_long_rows(Problem problem) {
  for (int axis = 0; axis < kAxes; ++axis) {
    if (is_idle(problem.axes[axis])) {
      drop_axis(problem, axis);
    } else if (axis > 0 && can_merge(problem, axis - 1, axis)) {
      Axis& inner = problem.axes[axis];
      inner.input = inner.output *= problem.axes[axis - 1].output;
      drop_axis(problem, axis - 1);
    }
  }
  return problem;
}

}  // namespace tilefold::impl::conv

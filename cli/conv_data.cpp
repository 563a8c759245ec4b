#include "cli/conv_data.hpp"

#include <algorithm>
#include <cmath>

namespace tilefold::cli {
namespace {

// Never zero, so that any operand may divide.
float draw(Random& random, Values values) {
  if (values == Values::integers) return random.small_integer();
  const float value = random.real();
  return value != 0 ? value : 1;
}

Array random_array(const View& layout, Values values, Memory memory, uint64_t seed,
                   float scale = 1) {
  Array array(layout, memory);
  Random random(seed * 0x9E3779B97F4A7C15U);
  array.fill([&] { return scale * draw(random, values); });
  return array;
}

// Products of small integers have random signs, so a sum of n stays near 7.5 sqrt(n): far below
// 2^24 for any n that fits in memory. Before post-ops, sums are brought to where those functions
// bend, by a power of two, which keeps them exact.
float weight_scale(const Problem& problem, Values values) {
  const float root = std::sqrt(static_cast<float>(problem.shape.terms()));
  if (values == Values::reals) return 3 / root;
  return problem.post_ops.empty() ? 1 : std::ldexp(1.0F, -std::ilogb(root) - 2);
}

Array operand(const Problem& problem, size_t index, Values values, Memory memory) {
  return random_array(problem.operands[index], values, memory, 5 + index);
}

}  // namespace

bool operand_is_held(const PostOpSpec& op) {
  return op.has_operand() && (op.mask == 0 || op.mask == 2);
}

Parameters::Parameters(const Problem& problem, Values values, Memory memory)
    : weights(random_array(problem.weights, values, memory, 1, weight_scale(problem, values))),
      operands(problem.post_ops.size()) {
  if (problem.has_bias) {
    // A real bias is small, lest it make an error look smaller beside the result.
    bias = random_array(row_of(static_cast<size_t>(problem.shape.output_channels)), values, memory,
                        2, values == Values::reals ? 0.25F : 1);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operand_is_held(problem.post_ops[i])) operands[i] = operand(problem, i, values, memory);
  }
}

ConvData::ConvData(const Problem& problem, Values values, Memory memory)
    : parameters(problem, values, memory),
      input(random_array(problem.input, values, memory, 3)),
      output(problem.output, memory) {
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    if (op.kind == TILEFOLD_POST_SUM) {
      old_output = random_array(problem.output, values, memory, 4);
      std::copy_n(old_output.view().data, output.floats().size(), output.view().data);
    } else if (op.has_operand() && !operand_is_held(op)) {
      parameters.operands[i] = operand(problem, i, values, memory);
    }
  }
}

ConvReference ConvData::reference(const Problem& problem) const {
  ConvReference reference{problem.shape, input.view(), parameters.weights.view(),
                          parameters.bias.view()};
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    const Array& other = op.kind == TILEFOLD_POST_SUM ? old_output : parameters.operands[i];
    reference.post_ops.push_back({op.kind, op.alpha, op.beta, other.view()});
  }
  return reference;
}

}  // namespace tilefold::cli

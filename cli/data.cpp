#include "cli/data.hpp"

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
float factor_scale(const Problem& problem, Values values) {
  const float root = std::sqrt(static_cast<float>(problem.terms()));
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
    : operands(problem.post_ops.size()) {
  if (problem.operation != Operation::conv) return;
  const View channels = row_of(static_cast<size_t>(problem.shape.output_channels));
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    weights = Array(problem.weights, memory);
    if (problem.has_bias) bias = Array(channels, memory);
    return;
  }
  weights = random_array(problem.weights, values, memory, 1, factor_scale(problem, values));
  // A real bias is small, lest it make an error look smaller beside the result.
  const float bias_scale = values == Values::reals ? 0.25F : 1;
  if (problem.has_bias) bias = random_array(channels, values, memory, 2, bias_scale);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operand_is_held(problem.post_ops[i])) operands[i] = operand(problem, i, values, memory);
  }
}

Data::Data(const Problem& problem, Values values, Memory memory)
    : parameters(problem, values, memory) {
  const auto source = [&](const View& layout, uint64_t seed, float scale = 1) {
    return sources.emplace_back(random_array(layout, values, memory, seed, scale));
  };
  const auto result = [&](std::string_view name, const Array& array) {
    results.push_back({name, array});
    return array;
  };
  const float input_scale = problem.operation == Operation::lrn ? lrn_input_limit(problem.lrn) : 1;
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    input = source(problem.input, 3);
    output = source(problem.output, 4, factor_scale(problem, values));
    result("grad_weights", parameters.weights);
    if (problem.has_bias) result("grad_bias", parameters.bias);
    return;
  }
  if (problem.direction.pass == TILEFOLD_BACKWARD_DATA) {
    input = result("grad_input", {problem.input, memory});
    output = source(problem.output, 4);
    if (problem.saves_input()) saved_input = source(problem.input, 3, input_scale);
  } else {
    input = source(problem.input, 3, input_scale);
    output = result("output", {problem.output, memory});
  }

  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    if (op.kind == TILEFOLD_POST_SUM) {
      old_output = random_array(problem.output, values, memory, 4);
      std::copy_n(old_output.view().data, output.floats().size(), output.view().data);
    } else if (op.has_operand() && !operand_is_held(op)) {
      parameters.operands[i] = operand(problem, i, values, memory);
    }
  }
  sources.insert(sources.end(), {parameters.weights, parameters.bias});
  sources.insert(sources.end(), parameters.operands.begin(), parameters.operands.end());
}

float lrn_input_limit(const LrnReference& lrn) {
  return lrn.alpha > 0 && lrn.k > 0 ? 3 * std::sqrt(lrn.k / lrn.alpha) : 1;
}

}  // namespace tilefold::cli

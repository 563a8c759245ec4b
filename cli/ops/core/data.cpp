#include "cli/ops/core/data.hpp"

#include <algorithm>

#include "cli/ops/core/driver.hpp"
#include "cli/ops/core/int8_data.hpp"
#include "cli/ops/core/node.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

// The values of a bias or of a post-op's operand. Some integers are large, so that a signed type
// cannot pass for an unsigned one.
Array::Draw operand_values(int32_t type, Values values, float scale = 1) {
  if (!number_type(type).is_integer()) return nonzero_values(values, scale);
  return [type, wide = uniform_values(type, 1000)](const Index& index, Random& random) {
    const double value = random.below(4) == 0 ? wide(index, random) : random.small_integer();
    return round_to(type, value) != 0 ? value : 1 - value;
  };
}

Array operand(const Problem& problem, size_t index, Values values, Memory memory) {
  const Format& format = problem.operands[index];
  return {format, memory, 5 + index, operand_values(format.type, values)};
}

Array::Draw with_zeros(double share, const Array::Draw& draw) {
  if (share == 0) return draw;
  return [=](const Index& index, Random& random) {
    return random.next() * 0x1p-32 < share ? 0 : draw(index, random);
  };
}

}  // namespace

Array::Draw nonzero_values(Values values, float scale) {
  return [=](const Index& /*index*/, Random& random) {
    const float value = values == Values::integers ? random.small_integer() : random.real();
    return scale * (value != 0 ? value : 1);
  };
}

Array::Draw uniform_values(int32_t type, double limit, double unit) {
  const NumberType& number = number_type(type);
  if (number.is_integer()) unit = 1;
  const double low = std::max(-limit, number.lowest);
  const auto steps = static_cast<int64_t>((std::min(limit, number.highest) - low) / unit);
  return [=](const Index& /*index*/, Random& random) {
    return low + unit * static_cast<double>(random.below(steps + 1));
  };
}

Parameters::Parameters(const Problem& problem, Values values, Memory memory)
    : operands(problem.post_ops.size()) {
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    weights = Array(problem.weights, memory);
    if (problem.has_bias) bias = Array(problem.bias, memory);
    return;
  }
  if (problem.has_weights())
    weights = Array(problem.weights, memory, 1, problem.driver->weights(problem, values));
  if (problem.has_bias) {
    // A real bias is small, since a large one would hide errors in the sums.
    const float scale = values == Values::reals ? 0.25F : 1;
    bias = Array(problem.bias, memory, 2, operand_values(problem.bias.type, values, scale));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (problem.post_ops[i].is_held()) operands[i] = operand(problem, i, values, memory);
  }
  if (problem.is_quantized()) quantizers = draw_quantizers(problem, weights);
  for (size_t i = 0; i < problem.more_results.size(); ++i) {
    more_results.emplace_back(plain_format({problem.input.shape[1]}, TILEFOLD_F32, "abx"), memory);
  }
  for (const Problem& layer : problem.layers) {
    std::vector<Array>& all = layers.emplace_back(layer, values, memory).operands;
    for (size_t i = 0; i < all.size(); ++i) {
      if (layer.post_ops[i].has_operand()) all[i] = operand(layer, i, values, memory);
    }
  }
  if (problem.node == nullptr) return;
  uint64_t seed = 1000;
  for (const Format& format : problem.more_inputs) {
    more_inputs.emplace_back(format, memory, ++seed, problem.driver->input(problem, values));
  }
  for (const auto& [shape, draw] : problem.node->constants) {
    constants.push_back(
        shape.empty() ? Array()
                      : Array(plain_format(shape, TILEFOLD_F32, "abx"), memory, ++seed, draw));
  }
}

Data::Data(const Problem& problem, Values kind, Memory memory, Parameters drawn)
    : values(kind), parameters(std::move(drawn)) {
  const auto draw_input = [&] {
    return Array(problem.input, memory, 3,
                 with_zeros(problem.zeros, problem.driver->input(problem, values)));
  };
  const auto source = [&](const Array& array) { return sources.emplace_back(array); };
  const auto result = [&](std::string_view name, const Array& array) {
    results.push_back({name, array});
    return array;
  };
  if (problem.is_forward()) {
    output = result("output", {problem.output, memory});
  } else {
    const double zeros = problem.direction.pass == TILEFOLD_BACKWARD_DATA ? problem.zeros : 0;
    output = source(Array(problem.output, memory, 4,
                          with_zeros(zeros, problem.driver->grad_output(problem, values))));
  }
  if (problem.direction.pass == TILEFOLD_BACKWARD_DATA) {
    input = result("grad_input", {problem.input, memory});
    if (problem.saves_input) saved_input = source(draw_input());
  } else {
    input = source(draw_input());
  }
  for (size_t i = 0; i < problem.more_results.size(); ++i) {
    result(problem.more_results[i], parameters.more_results[i]);
  }
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    result("grad_weights", parameters.weights);
    if (problem.has_bias) result("grad_bias", parameters.bias);
    return;
  }

  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    if (op.kind == TILEFOLD_POST_SUM && old_output.data() == nullptr) {
      old_output = operand(problem, i, values, memory);
      std::ranges::copy(old_output.bytes(), output.data());
    } else if (op.has_operand() && !op.is_held()) {
      parameters.operands[i] = operand(problem, i, values, memory);
    }
  }
  sources.insert(sources.end(), {parameters.weights, parameters.bias});
  sources.insert(sources.end(), parameters.operands.begin(), parameters.operands.end());
  sources.insert(sources.end(), parameters.more_inputs.begin(), parameters.more_inputs.end());
  for (const Parameters& layer : parameters.layers) {
    sources.insert(sources.end(), layer.operands.begin(), layer.operands.end());
  }
}

}  // namespace tilefold::cli

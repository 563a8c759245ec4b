#include "cli/ops/core/data.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/ops/core/int8_data.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

using Distribution = Array::Draw;

// Never zero, so that any operand may divide.
Distribution scaled(Values values, float scale = 1) {
  return [=](const Index& /*index*/, Random& random) {
    const float value = values == Values::integers ? random.small_integer() : random.real();
    return scale * (value != 0 ? value : 1);
  };
}

// Multiples of `unit` within `limit` of 0. An integer type has its own unit, and may end sooner.
Distribution uniform(int32_t type, double limit, double unit = 1) {
  const NumberType& number = number_type(type);
  if (number.is_integer()) unit = 1;
  const double low = std::max(-limit, number.lowest);
  const auto steps = static_cast<int64_t>((std::min(limit, number.highest) - low) / unit);
  return [=](const Index& /*index*/, Random& random) {
    return low + unit * static_cast<double>(random.below(steps + 1));
  };
}

// Of a bias or a post-op. Some integers are large, which tells signed from unsigned.
Distribution operand_values(int32_t type, Values values, float scale = 1) {
  if (!number_type(type).is_integer()) return scaled(values, scale);
  return [type, wide = uniform(type, 1000)](const Index& index, Random& random) {
    const double value = random.below(4) == 0 ? wide(index, random) : random.small_integer();
    return round_to(type, value) != 0 ? value : 1 - value;
  };
}

// Products of small integers have random signs, so a sum of n stays near 7.5 sqrt(n): far below
// 2^24 for any n that fits in memory. Before post-ops, sums are brought to where those functions
// bend, by a power of two, which keeps them exact.
float factor_scale(const Problem& problem, Values values) {
  const float root = std::sqrt(static_cast<float>(problem.terms()));
  if (values == Values::reals) return 3 / root;
  return problem.post_ops.empty() ? 1 : std::ldexp(1.0F, -std::ilogb(root) - 2);
}

// Small integers would leave a 16-bit type's last bits 0, and its results nothing to round. So
// while sums stay exact, one factor takes 11 bits.
Distribution conv_activations(const Problem& problem, Values values) {
  const bool all_f32 = problem.input.type == TILEFOLD_F32 && problem.weights.type == TILEFOLD_F32 &&
                       problem.output.type == TILEFOLD_F32;
  if (all_f32 || values == Values::reals || problem.terms() > 1 << 16) return scaled(values);
  return uniform(TILEFOLD_F32, 4, 0x1p-9);
}

// Sums are exact, and results pass both ends of the 8-bit types. A gradient meets many ties.
Distribution pool_input(const Problem& problem) {
  const int32_t type = problem.input.type;
  if (problem.direction.pass != TILEFOLD_FORWARD) return uniform(type, 8);
  const bool wide = type == TILEFOLD_S32 && problem.pool_kind == TILEFOLD_POOL_MAX;
  return uniform(type, wide ? 0x1p24 : 300, 0.25);
}

// Mostly what 8 bits can hold or nearly, with ties; else any size, or no number at all.
Distribution reorder_input(int32_t type, Values values) {
  Distribution near = uniform(type, 300, 0.25);
  if (values == Values::reals) return near;
  return [=](const Index& index, Random& random) -> double {
    constexpr std::array<double, 4> kSpecial = {NAN, INFINITY, -INFINITY, 0x1p31};
    const int64_t kind = random.below(32);
    if (kind == 0) return kSpecial[random.next() % kSpecial.size()];
    if (kind > 12) return near(index, random);
    const double fraction = random.next() * 0x1p-31 - 1;
    const int exponent = static_cast<int>(random.below(number_type(type).is_integer() ? 32 : 58));
    return std::ldexp(fraction, 32 - exponent);
  };
}

Array input_of(const Problem& problem, Values values, Memory memory) {
  if (problem.is_int8()) return int8_input(problem, memory);
  const auto distribution = [&] {
    switch (problem.operation) {
      case Operation::lrn: return scaled(values, lrn_input_limit(problem.lrn));
      case Operation::pool: return pool_input(problem);
      case Operation::reorder: return reorder_input(problem.input.type, values);
      default: return conv_activations(problem, values);
    }
  };
  return {problem.input, memory, 3, distribution()};
}

Distribution output_gradient(const Problem& problem, Values values) {
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    return scaled(values, factor_scale(problem, values));
  }
  if (problem.operation == Operation::conv) return conv_activations(problem, values);
  if (problem.operation == Operation::lrn) return scaled(values);
  // An average's shares are rounded. With one sign, their sum's error is relative to it.
  return problem.pool_kind == TILEFOLD_POOL_MAX ? uniform(TILEFOLD_F32, 255)
                                                : uniform(TILEFOLD_U8, 255);
}

Array operand(const Problem& problem, size_t index, Values values, Memory memory) {
  const Format& format = problem.operands[index];
  return {format, memory, 5 + index, operand_values(format.type, values)};
}

}  // namespace

Parameters::Parameters(const Problem& problem, Values values, Memory memory)
    : operands(problem.post_ops.size()) {
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    weights = Array(problem.weights, memory);
    if (problem.has_bias) bias = Array(problem.bias, memory);
    return;
  }
  if (problem.is_int8()) {
    weights = int8_weights(problem, values, memory);
  } else if (problem.operation == Operation::conv) {
    weights = Array(problem.weights, memory, 1, scaled(values, factor_scale(problem, values)));
  }
  if (problem.has_bias) {
    // A real bias is small, lest it make an error look smaller beside the result.
    const float scale = values == Values::reals ? 0.25F : 1;
    bias = Array(problem.bias, memory, 2, operand_values(problem.bias.type, values, scale));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (problem.post_ops[i].is_held()) operands[i] = operand(problem, i, values, memory);
  }
  if (problem.is_quantized()) quantizers = draw_quantizers(problem, weights);
}

Data::Data(const Problem& problem, Values values, Memory memory, Parameters drawn)
    : parameters(std::move(drawn)) {
  const auto source = [&](const Array& array) { return sources.emplace_back(array); };
  const auto result = [&](std::string_view name, const Array& array) {
    results.push_back({name, array});
    return array;
  };
  if (problem.direction.pass == TILEFOLD_FORWARD) {
    output = result("output", {problem.output, memory});
  } else {
    output = source(Array(problem.output, memory, 4, output_gradient(problem, values)));
  }
  if (problem.direction.pass == TILEFOLD_BACKWARD_DATA) {
    input = result("grad_input", {problem.input, memory});
    if (problem.saves_input()) saved_input = source(input_of(problem, values, memory));
  } else {
    input = source(input_of(problem, values, memory));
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
}

float lrn_input_limit(const LrnReference& lrn) {
  return lrn.alpha > 0 && lrn.k > 0 ? 3 * std::sqrt(lrn.k / lrn.alpha) : 1;
}

}  // namespace tilefold::cli

#include "cli/check/truth.hpp"

#include <algorithm>
#include <cmath>

#include "reference/number_type.hpp"
#include "reference/pool.hpp"
#include "reference/post_ops.hpp"

namespace tilefold::cli {
namespace {

constexpr double kWinogradL2 = 2e-5;
constexpr double kLrnL2 = 2e-6;

// The bound on one element, over that on the L2 error. A tile's corners err some times more than
// its mean, and among millions of elements some lie five deviations out.
constexpr double kOutlier = 10;

std::vector<ReferencePostOp> reference_post_ops(const Problem& problem, const Data& data) {
  std::vector<ReferencePostOp> post_ops;
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    const Array& other =
        op.kind == TILEFOLD_POST_SUM ? data.old_output : data.parameters.operands[i];
    post_ops.push_back({op.kind, op.alpha, op.beta, other.view(), op.zero_point});
  }
  return post_ops;
}

// What a convolution or its data gradient multiplies, with the channels that it sums over adjacent.
struct Factors {
  Factors(const Problem& problem, const Array& source, const Array& given_weights)
      : activations(source), weights(given_weights) {
    if (source.format().shape[1] / problem.shape.groups < 8) return;  // Not worth a copy.
    const bool gathers = (problem.direction.pass == TILEFOLD_FORWARD) != problem.shape.transposed;
    activations = source.in_order("axb");
    weights = given_weights.in_order(gathers ? "axb" : "bxa");
  }

  Array activations;
  Array weights;
};

Truth output_truth(const Problem& problem, const Data& data, Tolerance tolerance) {
  const Factors factors(problem, data.input, data.parameters.weights);
  const ConvReference reference{problem.shape, factors.activations.view(), factors.weights.view(),
                                data.parameters.bias.view(), reference_post_ops(problem, data)};
  Truth truth{[reference, factors](const Index& index) { return reference.sum(index); },
              problem.terms(), tolerance};
  if (!problem.post_ops.empty()) {
    truth.finish = [=](const Index& index, Expected x) { return reference.finish(index, x); };
  }
  return truth;
}

Truth data_gradient_truth(const Problem& problem, const Data& data, Tolerance tolerance) {
  const Factors factors(problem, data.output, data.parameters.weights);
  return {[&, factors](const Index& index) {
            return data_gradient(problem.shape, factors.activations.view(), factors.weights.view(),
                                 index);
          },
          problem.terms(), tolerance};
}

// Once the zero point is taken off, padding is zeros again.
Array centred_input(const Problem& problem, const Data& data) {
  if (!problem.zero_points.input) return data.input;
  return {plain_format(problem.input.shape, TILEFOLD_F32, "axb"), Memory::guarded, 0,
          [&](const Index& index, Random& /*random*/) {
            return double{data.input.view()[index]} -
                   data.parameters.quantizers.input.zero_point(index[1]);
          }};
}

Truth int8_truth(const Problem& problem, const Data& data) {
  const Parameters& parameters = data.parameters;
  const Factors factors(problem, centred_input(problem, data), parameters.weights);
  const auto sum = [&, factors](const Index& index) {
    return conv_output(problem.shape, factors.activations.view(), factors.weights.view(), index);
  };
  const auto finish = [&, post_ops = reference_post_ops(problem, data)](const Index& index,
                                                                        Expected x) {
    const auto& [input, weights, output] = parameters.quantizers;
    const int64_t channel = index[1];
    x = dequantized(x, 0, double{input.scale(0)} * weights.scale(channel),
                    problem.has_bias ? parameters.bias.at({channel}) : 0);
    x = apply_post_ops(post_ops, problem.output.shape.size(), index, x);
    return quantized(x, output.scale(channel), output.zero_point(channel));
  };
  const bool verbatim = problem.output.type == TILEFOLD_S32 && !problem.has_bias &&
                        problem.post_ops.empty() && problem.scales == Policies{} &&
                        !problem.zero_points.output;
  return {sum, problem.terms(), {}, finish, verbatim};
}

std::vector<Truth> weight_truths(const Problem& problem, const Data& data, Tolerance tolerance) {
  // A sum takes one channel of each, which in another layout costs a cache line for each value.
  const Array input = data.input.in_order("abx");
  const Array grad_output = data.output.in_order("abx");
  const auto weight = [=, &problem](const Index& index) {
    return weight_gradient(problem.shape, grad_output.view(), input.view(), index);
  };
  const auto bias = [=](const Index& index) { return bias_gradient(grad_output.view(), index[0]); };
  std::vector<Truth> truths = {{weight, problem.terms(), tolerance}};
  if (problem.has_bias) truths.push_back({bias, problem.terms(), tolerance});
  return truths;
}

Truth lrn_truth(const Problem& problem, const Data& data) {
  const LrnReference& lrn = problem.lrn;
  const bool forward = problem.direction.pass == TILEFOLD_FORWARD;
  // A uniform value has a mean square of a third of its limit's.
  const double limit = lrn_input_limit(lrn);
  const double factor = std::pow(lrn.k + lrn.alpha * limit * limit / 3, -lrn.beta);
  const double typical = (forward ? limit : 1) / std::sqrt(3.0) * factor;
  const Tolerance tolerance{kLrnL2, typical, {kOutlier * kLrnL2, kOutlier * kLrnL2 * typical}};

  // With its indexing, a term takes as long as several products.
  const int64_t cost = 8 * problem.terms();
  if (forward) {
    return {[&](const Index& index) { return lrn.output(data.input.view(), index); }, cost,
            tolerance};
  }
  return {lrn.gradient(data.output.view(), data.saved_input.view()), cost * problem.terms(),
          tolerance};
}

Truth pool_truth(const Problem& problem, const Data& data) {
  const PoolReference pool{problem.pool_kind, problem.shape.axes,
                           number_type(problem.input.type).lowest};
  const bool maximum = problem.pool_kind == TILEFOLD_POOL_MAX;
  const int64_t terms = problem.terms();
  // Of so many terms of one sign, each of which may have been rounded twice.
  const auto rounded_sum = [&](int64_t count) {
    return Tolerance{
        .element = {.relative = maximum ? 0 : 0x1p-24 * static_cast<double>(count + 2)}};
  };
  if (problem.direction.pass == TILEFOLD_FORWARD) {
    const bool passes_24_bits = problem.input.type == TILEFOLD_U8 && 255 * terms > 1 << 24;
    return {
        [&, pool](const Index& index) { return pool.total(data.input.view(), index); }, 8 * terms,
        passes_24_bits ? rounded_sum(terms) : Tolerance{},
        [&, pool, post_ops = reference_post_ops(problem, data)](const Index& index, Expected x) {
          return apply_post_ops(post_ops, problem.output.shape.size(), index,
                                quantized(x, pool.divisor(index)));
        }};
  }
  int64_t overlap = 1;  // The most windows that hold one input.
  for (const ConvAxis& axis : problem.shape.axes) {
    overlap *= std::min({axis.kernel, axis.output, (axis.window() - 1) / axis.stride + 1});
  }
  return {pool.gradient(data.output.view(), data.saved_input.view()), 8 * terms * overlap,
          rounded_sum(overlap)};
}

Truth reorder_truth(const Problem& problem, const Data& data) {
  const auto finish = [&](const Index& index, Expected x) {
    const auto& [input, weights, output] = data.parameters.quantizers;
    const int64_t channel = index[problem.quantized_axis];
    return quantized(dequantized(x, input.zero_point(channel), input.scale(channel)),
                     output.scale(channel), output.zero_point(channel));
  };
  return {[&](const Index& index) { return data.input.at(index); },
          1,
          {},
          finish,
          problem.copies_bits()};
}

}  // namespace

std::vector<Truth> truths_of(const Problem& problem, const Data& data, bool winograd) {
  if (problem.operation == Operation::lrn) return {lrn_truth(problem, data)};
  if (problem.operation == Operation::pool) return {pool_truth(problem, data)};
  if (problem.operation == Operation::reorder) return {reorder_truth(problem, data)};
  if (problem.is_int8()) return {int8_truth(problem, data)};
  const Tolerance tolerance =
      winograd ? Tolerance{.l2 = kWinogradL2, .element = {.absolute = kOutlier * kWinogradL2}}
               : Tolerance{};
  switch (problem.direction.pass) {
    case TILEFOLD_FORWARD: return {output_truth(problem, data, tolerance)};
    case TILEFOLD_BACKWARD_WEIGHTS: return weight_truths(problem, data, tolerance);
    default: return {data_gradient_truth(problem, data, tolerance)};
  }
}

}  // namespace tilefold::cli

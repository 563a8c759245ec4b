#include "cli/truth.hpp"

#include <cmath>

#include "cli/layout.hpp"
#include "cli/reference.hpp"

namespace tilefold::cli {
namespace {

constexpr double kWinogradL2 = 2e-5;
constexpr double kLrnL2 = 2e-6;

// The bound on one element, over that on the L2 error. A tile's corners err some times more than
// its mean, and among millions of elements some lie five deviations out.
constexpr double kOutlier = 10;

Truth output_truth(const Problem& problem, const Data& data, Tolerance tolerance) {
  const Parameters& parameters = data.parameters;
  ConvReference reference{problem.shape, data.input.view(), parameters.weights.view(),
                          parameters.bias.view()};
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    const Array& other = op.kind == TILEFOLD_POST_SUM ? data.old_output : parameters.operands[i];
    reference.post_ops.push_back({op.kind, op.alpha, op.beta, other.view()});
  }
  return {[=](const Index& index) { return reference.sum(index); }, problem.terms(), tolerance,
          [=](const Index& index, Expected x) { return reference.finish(index, x); }};
}

Array channels_first(const Array& array) {
  const View& from = array.view();
  const Shape strides = dense_strides(from.shape, "abx").value_or(Shape{});
  if (from.strides == strides) return array;
  Array copy({nullptr, from.shape, strides}, Memory::aligned);
  for_each_row(from.shape, [&](const Index& row) {
    const float* const source = &from[row];
    float* const target = &copy.view()[row];
    for (int64_t x = 0; x < from.shape.back(); ++x) target[x] = source[x * from.strides.back()];
  });
  return copy;
}

std::vector<Truth> weight_truths(const Problem& problem, const Data& data, Tolerance tolerance) {
  // A sum takes one channel of each, which in another layout costs a cache line for each value.
  const Array input = channels_first(data.input);
  const Array grad_output = channels_first(data.output);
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
  return {[&](const Index& index) {
            return lrn.gradient(data.output.view(), data.saved_input.view(), index);
          },
          cost * problem.terms(), tolerance};
}

}  // namespace

std::vector<Truth> truths_of(const Problem& problem, const Data& data, bool winograd) {
  if (problem.operation == Operation::lrn) return {lrn_truth(problem, data)};
  const Tolerance tolerance =
      winograd ? Tolerance{.l2 = kWinogradL2, .element = {.absolute = kOutlier * kWinogradL2}}
               : Tolerance{};
  switch (problem.direction.pass) {
    case TILEFOLD_FORWARD: return {output_truth(problem, data, tolerance)};
    case TILEFOLD_BACKWARD_WEIGHTS: return weight_truths(problem, data, tolerance);
    default:
      return {{[&](const Index& index) {
                 return data_gradient(problem.shape, data.output.view(),
                                      data.parameters.weights.view(), index);
               },
               problem.terms(), tolerance}};
  }
}

}  // namespace tilefold::cli

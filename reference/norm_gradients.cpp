#include "reference/norm_gradients.hpp"

#include <algorithm>
#include <cmath>

namespace tilefold::reference {
namespace {

// The means over one set of elements, where v is the normalised input and h its gradient.
struct SetMeans {
  double input = 0;
  double variance = 0;
  Estimate h;
  Estimate hv;
};

// Adds factor * term.
void add_term(Estimate& sum, double factor, double term = 1) {
  sum.value += factor * term;
  sum.slack += 2e-6 * std::abs(factor) * std::max(std::abs(term), 1.0);
}

}  // namespace

NormGradients gradients_of(const NormReference& norm, const View& input, const View& grad_output) {
  const Shape& shape = input.shape;
  const auto channels = static_cast<size_t>(shape[1]);
  NormGradients gradients{{}, std::vector<Estimate>(channels), std::vector<Estimate>(channels)};
  std::vector<SetMeans> sets(shape[0] * channels);
  const auto count = static_cast<double>(element_count(norm.set_shape(shape)));
  const auto for_each = [&](const auto& visit) {
    for_each_index(shape, [&](const Index& at) { visit(at, sets[norm.set_of(shape, at)]); });
  };
  const auto gain = [&](const SetMeans& set) { return 1 / std::sqrt(set.variance + norm.epsilon); };
  const auto h = [&](const Index& at) {
    return double{grad_output[at]} * (norm.scale.data != nullptr ? norm.scale[{at[1]}] : 1);
  };

  for_each([&](const Index& at, SetMeans& set) { set.input += input[at]; });
  for (SetMeans& set : sets) set.input /= count;
  for_each([&](const Index& at, SetMeans& set) {
    set.variance += (input[at] - set.input) * (input[at] - set.input) / count;
  });
  for_each([&](const Index& at, SetMeans& set) {
    const double v = (input[at] - set.input) * gain(set);
    add_term(gradients.scale[at[1]], grad_output[at], v);
    add_term(gradients.shift[at[1]], grad_output[at]);
    add_term(set.h, h(at) / count);
    add_term(set.hv, h(at) / count, v);
  });
  for_each([&](const Index& at, const SetMeans& set) {
    const double v = (input[at] - set.input) * gain(set);
    const double slack =
        2e-6 * std::abs(h(at)) + set.h.slack + std::max(std::abs(v), 1.0) * set.hv.slack;
    gradients.input.push_back(
        {gain(set) * (h(at) - set.h.value - v * set.hv.value), gain(set) * slack});
  });
  return gradients;
}

}  // namespace tilefold::reference

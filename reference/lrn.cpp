#include "reference/lrn.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilefold::reference {
namespace {

// The sum of term(index) over the window around `centre`, divided by the full window's size.
template <class Term>
double window_mean(const LrnReference& lrn, const Shape& shape, const Index& centre,
                   const Term& term) {
  Index first = centre;
  Shape extents(shape.size(), 1);
  double divisor = 1;
  for (size_t axis = lrn.within ? 2 : 1; axis < (lrn.within ? shape.size() : 2); ++axis) {
    first[axis] = std::max<int64_t>(centre[axis] - lrn.before, 0);
    extents[axis] = std::min(centre[axis] + lrn.after + 1, shape[axis]) - first[axis];
    divisor *= static_cast<double>(lrn.size);
  }
  double total = 0;
  for_each_index(extents, [&](Index index) {
    for (size_t axis = 0; axis < shape.size(); ++axis) index[axis] += first[axis];
    total += term(index);
  });
  return total / divisor;
}

// What is raised to the power.
double power_base(const LrnReference& lrn, const View& input, const Index& index) {
  const auto square = [&](const Index& other) { return double{input[other]} * input[other]; };
  return lrn.k + lrn.alpha * window_mean(lrn, input.shape, index, square);
}

}  // namespace

double LrnReference::output(const View& input, const Index& index) const {
  return input[index] * std::pow(power_base(*this, input, index), -beta);
}

Elements LrnReference::gradient(const View& grad_output, const View& input) const {
  const auto factor = remembering(input.shape, [lrn = *this, input](const Index& index) {
    const double base = power_base(lrn, input, index);
    return std::pair(std::pow(base, -lrn.beta), std::pow(base, -1.0 - lrn.beta));
  });
  // The outputs whose windows hold an input lie in the mirrored window around it.
  LrnReference mirrored = *this;
  std::swap(mirrored.before, mirrored.after);
  return [=](const Index& index) {
    const double through_windows =
        window_mean(mirrored, input.shape, index, [&](const Index& other) {
          return factor(other).second * grad_output[other] * input[other];
        });
    return grad_output[index] * factor(index).first -
           2.0 * mirrored.alpha * mirrored.beta * input[index] * through_windows;
  };
}

}  // namespace tilefold::reference

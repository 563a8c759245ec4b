#include "reference/softmax.hpp"

#include <cmath>
#include <utility>

namespace tilefold::reference {

// Taking a row's largest value from all its values changes nothing, and keeps the powers finite.
Elements softmax_of(const View& input, size_t axis) {
  const auto largest_and_sum = remembering(input.shape, [=](Index index) {
    double largest = -HUGE_VAL;
    double sum = 0;
    for (index[axis] = 0; index[axis] < input.shape[axis]; ++index[axis]) {
      largest = std::fmax(largest, input[index]);
    }
    for (index[axis] = 0; index[axis] < input.shape[axis]; ++index[axis]) {
      sum += std::exp(input[index] - largest);
    }
    return std::pair(largest, sum);
  });
  return [=](const Index& index) {
    Index first = index;
    first[axis] = 0;
    const auto [largest, sum] = largest_and_sum(first);
    return std::exp(input[index] - largest) / sum;
  };
}

}  // namespace tilefold::reference

#include "cli/pool_reference.hpp"

#include <algorithm>
#include <optional>

namespace tilefold::cli {
namespace {

// Calls visit(index) at each place that some tap leads to on every axis, the last axis fastest.
// lead(axis, position, tap) is negative where a tap leads nowhere.
template <class Lead, class Visit>
void follow_taps(const std::vector<ConvAxis>& axes, Index index, const Lead& lead,
                 const Visit& visit, size_t axis = 0) {
  if (axis == axes.size()) return visit(index);
  const int64_t position = index[axis + 2];
  for (int64_t tap = 0; tap < axes[axis].kernel; ++tap) {
    index[axis + 2] = lead(axes[axis], position, tap);
    if (index[axis + 2] >= 0) follow_taps(axes, index, lead, visit, axis + 1);
  }
}

int64_t input_under(const ConvAxis& axis, int64_t output, int64_t tap) {
  const int64_t input = output * axis.stride - axis.padding + tap * axis.dilation;
  return input < axis.input ? input : -1;
}

int64_t output_over(const ConvAxis& axis, int64_t input, int64_t tap) {
  const int64_t start = input + axis.padding - tap * axis.dilation;
  return start % axis.stride == 0 && start / axis.stride < axis.output ? start / axis.stride : -1;
}

std::optional<Index> first_maximum(const std::vector<ConvAxis>& axes, const View& input,
                                   const Index& output) {
  std::optional<Index> best;
  follow_taps(axes, output, input_under, [&](const Index& index) {
    if (!best || input[index] > input[*best]) best = index;
  });
  return best;
}

}  // namespace

double PoolReference::total(const View& input, const Index& output) const {
  if (kind == TILEFOLD_POOL_MAX) {
    const std::optional<Index> best = first_maximum(axes, input, output);
    return best ? input[*best] : lowest;
  }
  double sum = 0;
  follow_taps(axes, output, input_under, [&](const Index& index) { sum += input[index]; });
  return sum;
}

int64_t PoolReference::divisor(const Index& output) const {
  int64_t product = 1;
  for (size_t i = 0; i < axes.size() && kind != TILEFOLD_POOL_MAX; ++i) {
    int64_t counted = 0;
    for (int64_t tap = 0; tap < axes[i].kernel; ++tap) {
      if (kind != TILEFOLD_POOL_AVERAGE || input_under(axes[i], output[i + 2], tap) >= 0) ++counted;
    }
    product *= counted;
  }
  return std::max<int64_t>(product, 1);
}

double PoolReference::gradient(const View& grad_output, const View& input,
                               const Index& index) const {
  double sum = 0;
  follow_taps(axes, index, output_over, [&](const Index& output) {
    if (kind != TILEFOLD_POOL_MAX || first_maximum(axes, input, output) == index) {
      sum += grad_output[output] / static_cast<double>(divisor(output));
    }
  });
  return sum;
}

}  // namespace tilefold::cli

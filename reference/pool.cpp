#include "reference/pool.hpp"

#include <algorithm>
#include <optional>

namespace tilefold::reference {
namespace {

// The first of an output's taps that falls at or past `position`, or the number of taps.
int64_t first_tap_from(const ConvAxis& axis, int64_t output, int64_t position) {
  const int64_t ahead = std::max<int64_t>(position + axis.padding - output * axis.stride, 0);
  return std::min((ahead + axis.dilation - 1) / axis.dilation, axis.kernel);
}

// Both call visit(position). A window may be far larger than the image, so neither walks padding.
constexpr auto kInputsUnder = [](const ConvAxis& axis, int64_t output, const auto& visit) {
  const int64_t end = first_tap_from(axis, output, axis.input);
  for (int64_t tap = first_tap_from(axis, output, 0); tap < end; ++tap) {
    visit(output * axis.stride - axis.padding + tap * axis.dilation);
  }
};
constexpr auto kOutputsOver = [](const ConvAxis& axis, int64_t input, const auto& visit) {
  axis.for_each_reader(input, [&](int64_t output, int64_t /*tap*/) { visit(output); });
};

// Calls visit(index) at each place that `follow` leads to on every axis, the last axis fastest.
template <class Follow, class Visit>
void follow_taps(const std::vector<ConvAxis>& axes, Index index, const Follow& follow,
                 const Visit& visit, size_t axis = 0) {
  if (axis == axes.size()) return visit(index);
  follow(axes[axis], index[axis + 2], [&](int64_t position) {
    index[axis + 2] = position;
    follow_taps(axes, index, follow, visit, axis + 1);
  });
}

std::optional<Index> first_maximum(const std::vector<ConvAxis>& axes, const View& input,
                                   const Index& output) {
  std::optional<Index> best;
  follow_taps(axes, output, kInputsUnder, [&](const Index& index) {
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
  follow_taps(axes, output, kInputsUnder, [&](const Index& index) { sum += input[index]; });
  return sum;
}

double PoolReference::divisor(const Index& output) const {
  double product = 1;
  for (size_t i = 0; i < axes.size() && kind != TILEFOLD_POOL_MAX; ++i) {
    const ConvAxis& axis = axes[i];
    const int64_t inside =
        first_tap_from(axis, output[i + 2], axis.input) - first_tap_from(axis, output[i + 2], 0);
    product *= static_cast<double>(kind == TILEFOLD_POOL_AVERAGE ? inside : axis.kernel);
  }
  return std::max(product, 1.0);
}

Elements PoolReference::gradient(const View& grad_output, const View& input) const {
  const auto maximum_of = remembering(grad_output.shape, [axes = axes, input](const Index& output) {
    return first_maximum(axes, input, output);
  });
  return [pool = *this, grad_output, maximum_of](const Index& index) {
    double sum = 0;
    follow_taps(pool.axes, index, kOutputsOver, [&](const Index& output) {
      if (pool.kind != TILEFOLD_POOL_MAX || maximum_of(output) == index) {
        sum += grad_output[output] / pool.divisor(output);
      }
    });
    return sum;
  };
}

}  // namespace tilefold::reference

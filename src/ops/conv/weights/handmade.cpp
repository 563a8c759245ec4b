#include "ops/conv/weights/handmade.hpp"

#include <cmath>
#include <utility>

#include "base/float_mode.hpp"
#include "ops/conv/geometry.hpp"

namespace tilefold::impl::conv {
namespace {

bool is_whole(float value) {
  const double in_256ths = 256 * double{value};
  return in_256ths == std::trunc(in_256ths);
}

template <class Holds>
bool holds_for_each(int64_t count, const Holds& holds) {
  for (int64_t i = 0; i < count; ++i) {
    if (!holds(i)) return false;
  }
  return true;
}

// The weights of one output channel.
class Filter {
 public:
  Filter(const void* first, const WeightLayout& layout, int64_t inputs)
      : first_(first), layout_(layout), inputs_(inputs) {}

  bool is_zero() const {
    return all([](float weight) { return weight == 0; });
  }

  bool is_handmade() const {
    constexpr float kTiny = 1e-28F;
    return is_masked() || all(is_whole) || all([](float weight) { return weight >= 0; }) ||
           all([](float weight) { return weight <= 0; }) || takes_differences() ||
           all([](float weight) { return std::abs(weight) < kTiny; });
  }

 private:
  int64_t taps() const { return volume(layout_.taps); }

  const void* tap_at(int64_t tap) const {
    return layout_.strides.at(first_, unravel(tap, layout_.taps));
  }

  float weight(const void* tap, int64_t input) const {
    const Type type = layout_.strides.type;
    return read_value(moved(tap, input * layout_.strides.channel * size_of(type)), type);
  }

  template <class Holds>
  bool all_of_tap(int64_t tap, const Holds& holds) const {
    const void* const first = tap_at(tap);
    return holds_for_each(inputs_, [&](int64_t input) { return holds(weight(first, input)); });
  }

  template <class Holds>
  bool all(const Holds& holds) const {
    return holds_for_each(taps(), [&](int64_t tap) { return all_of_tap(tap, holds); });
  }

  bool is_masked() const {
    return !holds_for_each(taps(), [&](int64_t tap) {
      return !all_of_tap(tap, [](float weight) { return weight == 0; });
    });
  }

  bool takes_differences() const {
    constexpr double kRounding = 1e-6;  // What subtracting their mean leaves of the sum.
    return holds_for_each(inputs_, [&](int64_t input) {
      double sum = 0;
      double magnitudes = 0;
      for (int64_t tap = 0; tap < taps(); ++tap) {
        const double value = weight(tap_at(tap), input);
        sum += value;
        magnitudes += std::abs(value);
      }
      return std::abs(sum) <= kRounding * magnitudes;
    });
  }

  const void* first_;
  const WeightLayout& layout_;
  int64_t inputs_;
};

bool is_whole_channel(const Tensor& tensor, int64_t channel) {
  if (channel >= tensor.shape[1]) return true;
  Point extents{1, 1, 1, 1};
  Strides strides{.channel = tensor.strides[1], .type = tensor.type, .block = tensor.block};
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    if (axis == 1) continue;
    extents[problem_axis(tensor.shape.rank, axis)] = tensor.shape[axis];
    strides.pixel[problem_axis(tensor.shape.rank, axis)] = tensor.strides[axis];
  }
  const int64_t columns = std::exchange(extents[kWidth], 1);
  const int64_t step = strides.pixel[kWidth] * size_of(tensor.type);
  return holds_for_each(volume(extents), [&](int64_t index) {
    const void* const row = strides.at(tensor.data, unravel(index, extents), channel);
    return holds_for_each(columns, [&](int64_t i) {
      return is_whole(read_value(moved(row, i * step), tensor.type));
    });
  });
}

}  // namespace

bool are_handmade(const void* weights, const WeightLayout& layout, const Problem& problem) {
  const KernelFloatMode mode;  // Denormal weights are 0, as they are to the kernels.
  bool has_one = false;
  for (int64_t channel = 0; channel < problem.output_channels(); ++channel) {
    const Filter filter(layout.filter(weights, channel, problem.group_outputs), layout,
                        problem.group_inputs);
    if (filter.is_zero()) continue;
    if (!filter.is_handmade()) return false;
    has_one = true;
  }
  return has_one;
}

// A channel of each in turn, so that one tensor of whole numbers is not read to its end for
// nothing.
bool are_whole(const Tensor& first, const Tensor& second) {
  const KernelFloatMode mode;
  return holds_for_each(std::max(first.shape[1], second.shape[1]), [&](int64_t channel) {
    return is_whole_channel(first, channel) && is_whole_channel(second, channel);
  });
}

}  // namespace tilefold::impl::conv

#include "ops/conv/weights/handmade.hpp"

#include <cmath>
#include <utility>

#include "base/float_mode.hpp"
#include "ops/conv/weights/filter.hpp"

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

// What is still possible for a filter, after some of its inputs have been read.
struct Guesses {
  bool whole = true;
  bool positive = true;
  bool negative = true;
  bool differences = true;
  float largest = 0;

  bool any() const { return whole || positive || negative || differences; }

  void take(const Filter& filter, int64_t input) {
    constexpr float kRounding = 1e-6F;  // What subtracting their mean leaves of the sum.
    float sum = 0;
    float magnitudes = 0;
    filter.for_each_tap([&](const Point& tap) {
      const float weight = filter.weight(tap, input);
      whole = whole && is_whole(weight);
      positive = positive && weight >= 0;
      negative = negative && weight <= 0;
      sum += weight;
      magnitudes += std::abs(weight);
    });
    differences = differences && std::abs(sum) <= kRounding * magnitudes;
    largest = std::max(largest, magnitudes);
  }
};

bool is_handmade(const Filter& filter, int64_t inputs) {
  constexpr float kErased = 1e-6F;
  bool is_masked = false;
  filter.for_each_tap([&](const Point& tap) {
    is_masked =
        is_masked || holds_for_each(inputs, [&](int64_t i) { return filter.weight(tap, i) == 0; });
  });
  Guesses guesses;
  for (int64_t input = 0; input < inputs && (is_masked || guesses.any()); ++input) {
    guesses.take(filter, input);
  }
  return (is_masked || guesses.any()) && guesses.largest > kErased;
}

bool masks_an_input(const void* weights, const WeightLayout& layout, const Problem& problem,
                    int64_t group) {
  const auto filter = [&](int64_t i) {
    return Filter(weights, layout, problem, group * problem.group_outputs + i);
  };
  const Filter first = filter(0);
  return !holds_for_each(problem.group_inputs, [&](int64_t input) {
    int64_t masked = 0;
    first.for_each_tap([&](const Point& tap) {
      if (first.weight(tap, input) != 0) return;
      masked += holds_for_each(problem.group_outputs,
                               [&](int64_t i) { return filter(i).weight(tap, input) == 0; })
                    ? 1
                    : 0;
    });
    return masked == 0 || masked == volume(layout.taps);
  });
}

bool is_whole_channel(const Tensor& tensor, int64_t channel) {
  if (channel >= tensor.shape[1]) return true;
  Point extents = pixels_of(tensor.shape);
  const Strides strides = strides_of(tensor);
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
  const auto is_ordinary = [&](int64_t output) {
    return !is_handmade({weights, layout, problem, output}, problem.group_inputs);
  };
  const auto is_unmasked = [&](int64_t group) {
    return !masks_an_input(weights, layout, problem, group);
  };
  return !holds_for_each(problem.output_channels(), is_ordinary) ||
         !holds_for_each(problem.groups, is_unmasked);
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

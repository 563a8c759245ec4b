// Reads the caller's weights one at a time, for the checks that look at only a few of them.
#pragma once

#include <cstring>

#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

// A filter is all the weights of one output channel.
class Filter {
 public:
  Filter(const void* weights, const WeightLayout& layout, const Problem& problem, int64_t output)
      : first_(layout.filter(weights, output, problem.group_outputs)), layout_(layout) {}

  float weight(const Point& tap, int64_t input) const {
    const void* const place = layout_.strides.at(first_, tap, input);
    if (layout_.strides.type != Type::f32) return read_value(place, layout_.strides.type);
    float value = 0;
    std::memcpy(&value, place, sizeof value);
    return value;
  }

  // Calls visit(tap) for each tap.
  template <class Visit>
  void for_each_tap(const Visit& visit) const {
    const Point& taps = layout_.taps;
    for_each_row({{{0, 1}, {0, taps[kDepth]}, {0, taps[kHeight]}}}, kEveryRow, [&](Point tap) {
      for (; tap[kWidth] < taps[kWidth]; ++tap[kWidth]) visit(tap);
    });
  }

 private:
  const void* first_;
  const WeightLayout& layout_;
};

}  // namespace tilefold::impl::conv

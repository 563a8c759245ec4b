// The geometry of a convolution, as plain data.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "reference/view.hpp"

namespace tilefold::reference {

/// Output o reads the inputs at o * stride - padding + tap * dilation. In a transposed
/// convolution, input i adds to the outputs at i * stride - padding + tap * dilation.
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;  // 1 is dense.
  int64_t padding = 0;   // Before the input, or cropped from the start of a transposed output.

  int64_t window() const { return (kernel - 1) * dilation + 1; }
  /// The padding after the input. It is negative when the end of the input is never read. For a
  /// transposed convolution, ask `swapped()`.
  int64_t padding_after() const { return (output - 1) * stride + window() - input - padding; }
  /// Turns a transposed convolution's axis into that of the convolution whose data gradient it is.
  ConvAxis swapped() const { return {output, input, kernel, stride, dilation, padding}; }
  bool operator==(const ConvAxis&) const = default;

  /// Calls visit(output, tap) for each output that reads that input. Either the kernel or the
  /// output may be vast beside the other, so it walks the shorter.
  template <class Visit>
  void for_each_reader(int64_t position, const Visit& visit) const {
    const bool by_taps = kernel <= output;
    const auto [walked, step] = by_taps ? std::pair(kernel, dilation) : std::pair(output, stride);
    const auto [other, apart] = by_taps ? std::pair(output, stride) : std::pair(kernel, dilation);
    for (int64_t i = 0, rest = position + padding; i < walked && rest >= 0; ++i, rest -= step) {
      if (rest % apart != 0 || rest / apart >= other) continue;
      by_taps ? visit(rest / apart, i) : visit(i, rest / apart);
    }
  }
};

struct ConvShape {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t input_channels = 1;  // Both counts are totals over the groups.
  int64_t output_channels = 1;
  std::vector<ConvAxis> axes{};  // One to three, outermost first.
  bool transposed = false;

  Shape input() const { return with_axes({batch, input_channels}, &ConvAxis::input); }
  Shape output() const { return with_axes({batch, output_channels}, &ConvAxis::output); }
  Shape weights() const {
    if (transposed) return with_axes({input_channels, output_channels / groups}, &ConvAxis::kernel);
    return with_axes({output_channels, input_channels / groups}, &ConvAxis::kernel);
  }
  /// How many products are summed for one output. If transposed, this is the most.
  int64_t terms() const { return element_count(weights()) / output_channels; }
  /// How many places the kernel takes, over the whole batch.
  int64_t windows() const {
    return element_count(with_axes({batch}, transposed ? &ConvAxis::input : &ConvAxis::output));
  }
  bool operator==(const ConvShape&) const = default;

 private:
  Shape with_axes(Shape shape, int64_t ConvAxis::*extent) const {
    for (const ConvAxis& axis : axes) shape.push_back(axis.*extent);
    return shape;
  }
};

}  // namespace tilefold::reference

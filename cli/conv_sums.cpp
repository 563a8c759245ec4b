#include "cli/conv_sums.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace tilefold::cli {
namespace {

// Equally spaced values.
struct Line {
  const float* first;
  int64_t step;
};

double dot(Line x, Line y, int64_t count) {
  const auto product = [&](int64_t i) { return double{x.first[i * x.step]} * y.first[i * y.step]; };
  double total = 0;
  int64_t i = 0;
  // Four at a time, so that few additions wait for the one before.
  for (; i + 4 <= count; i += 4) {
    total += (product(i) + product(i + 1)) + (product(i + 2) + product(i + 3));
  }
  for (; i < count; ++i) total += product(i);
  return total;
}

// A convolution gathers from the tensor that its kernel slides over, the wide one, into the narrow
// one. Its adjoint goes the other way, with the same weights: (narrow, wide / groups, kernel...).
struct Sliding {
  explicit Sliding(const ConvShape& shape)
      : rank(shape.axes.size()),
        wide_channels(shape.input_channels / shape.groups),
        narrow_channels(shape.output_channels / shape.groups) {
    std::ranges::copy(shape.axes, axes.begin());
    if (!shape.transposed) return;
    std::swap(wide_channels, narrow_channels);
    for (ConvAxis& axis : axes) axis = axis.swapped();
  }

  size_t rank;
  int64_t wide_channels;  // Both count those of one group.
  int64_t narrow_channels;
  std::array<ConvAxis, TILEFOLD_MAX_SPATIAL_RANK> axes{};  // `input` is wide, `output` narrow.
};

Shape taps_of(const View& weights) { return {weights.shape.begin() + 2, weights.shape.end()}; }

double narrow_element(const Sliding& conv, const View& wide, const View& weights, const Index& at) {
  static constexpr float kPadding = 0;
  double total = 0;
  for_each_index(taps_of(weights), [&](const Index& tap) {
    Index from{at[0], at[1] / conv.narrow_channels * conv.wide_channels};
    Index weight{at[1], 0};
    bool inside = true;
    for (size_t i = 0; i < conv.rank; ++i) {
      const ConvAxis& axis = conv.axes[i];
      from[i + 2] = at[i + 2] * axis.stride - axis.padding + tap[i] * axis.dilation;
      weight[i + 2] = tap[i];
      inside = inside && from[i + 2] >= 0 && from[i + 2] < axis.input;
    }
    total += dot(inside ? Line{&wide[from], wide.strides[1]} : Line{&kPadding, 0},
                 {&weights[weight], weights.strides[1]}, conv.wide_channels);
  });
  return total;
}

double wide_element(const Sliding& conv, const View& narrow, const View& weights, const Index& at) {
  const int64_t first_channel = at[1] / conv.wide_channels * conv.narrow_channels;
  double total = 0;
  for_each_index(taps_of(weights), [&](const Index& tap) {
    Index from{at[0], first_channel};
    Index weight{first_channel, at[1] % conv.wide_channels};
    for (size_t i = 0; i < conv.rank; ++i) {
      const ConvAxis& axis = conv.axes[i];
      const int64_t start = at[i + 2] + axis.padding - tap[i] * axis.dilation;
      if (start < 0 || start % axis.stride != 0 || start / axis.stride >= axis.output) return;
      from[i + 2] = start / axis.stride;
      weight[i + 2] = tap[i];
    }
    total += dot({&narrow[from], narrow.strides[1]}, {&weights[weight], weights.strides[0]},
                 conv.narrow_channels);
  });
  return total;
}

// The first narrow position whose window, moved by `shift`, starts at or past 0.
int64_t first_reaching(const ConvAxis& axis, int64_t shift) {
  return std::min((std::max<int64_t>(-shift, 0) + axis.stride - 1) / axis.stride, axis.output);
}

double weight_element(const Sliding& conv, const View& wide, const View& narrow, const Index& at) {
  // The box of narrow positions at which this tap falls inside the wide tensor.
  Shape box = {narrow.shape[0], 1};
  Index narrow_corner{0, at[0]};
  Index wide_corner{0, at[0] / conv.narrow_channels * conv.wide_channels + at[1]};
  View strided = wide;
  for (size_t i = 0; i < conv.rank; ++i) {
    const ConvAxis& axis = conv.axes[i];
    const int64_t shift = at[i + 2] * axis.dilation - axis.padding;
    const int64_t first = first_reaching(axis, shift);
    box.push_back(first_reaching(axis, shift - axis.input) - first);
    narrow_corner[i + 2] = first;
    wide_corner[i + 2] = first * axis.stride + shift;
    strided.strides[i + 2] *= axis.stride;
  }
  if (element_count(box) == 0) return 0;
  const View x{&wide[wide_corner], box, strided.strides};
  const View y{&narrow[narrow_corner], box, narrow.strides};

  const int64_t row_length = std::exchange(box.back(), 1);
  double total = 0;
  for_each_index(box, [&](const Index& row) {
    total += dot({&x[row], x.strides.back()}, {&y[row], y.strides.back()}, row_length);
  });
  return total;
}

}  // namespace

double conv_output(const ConvShape& shape, const View& input, const View& weights,
                   const Index& index) {
  return (shape.transposed ? wide_element : narrow_element)(Sliding(shape), input, weights, index);
}

double data_gradient(const ConvShape& shape, const View& grad_output, const View& weights,
                     const Index& index) {
  return (shape.transposed ? narrow_element : wide_element)(Sliding(shape), grad_output, weights,
                                                            index);
}

double weight_gradient(const ConvShape& shape, const View& grad_output, const View& input,
                       const Index& index) {
  return shape.transposed ? weight_element(Sliding(shape), grad_output, input, index)
                          : weight_element(Sliding(shape), input, grad_output, index);
}

double bias_gradient(const View& grad_output, int64_t channel) {
  Shape one_channel = grad_output.shape;
  one_channel[1] = 1;
  double total = 0;
  for_each_index(one_channel, [&](Index index) {
    index[1] = channel;
    total += grad_output[index];
  });
  return total;
}

}  // namespace tilefold::cli

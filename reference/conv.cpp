#include "reference/conv.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace tilefold::reference {
namespace {

// Equally spaced values.
struct Line {
  const float* first;
  int64_t step;
};

// The dot product of adjacent values. It keeps so many separate totals that the compiler makes
// vectors of them.
[[gnu::always_inline]] inline double adjacent_dot(const float* x, const float* y, int64_t count) {
  constexpr size_t kLanes = 16;
  std::array<double, kLanes> totals{};
  for (const float* const end = x + count; x < end; x += kLanes, y += kLanes) {
#pragma GCC unroll 16
    for (size_t lane = 0; lane < kLanes; ++lane) totals[lane] += double{x[lane]} * y[lane];
  }
  for (size_t lane = 0; lane < 8; ++lane) totals[lane] += totals[lane + 8];
  for (size_t lane = 0; lane < 4; ++lane) totals[lane] += totals[lane + 4];
  return (totals[0] + totals[2]) + (totals[1] + totals[3]);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] double avx2_dot(const float* x, const float* y, int64_t count) {
  return adjacent_dot(x, y, count);
}
#endif

// The same with the best instructions that the CPU has. The count is a multiple of 16.
double vector_dot(const float* x, const float* y, int64_t count) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return avx2_dot(x, y, count);
#endif
  return adjacent_dot(x, y, count);
}

[[gnu::always_inline]] inline double dot(Line x, Line y, int64_t count) {
  int64_t i = x.step == 1 && y.step == 1 ? count / 16 * 16 : 0;
  double total = i > 0 ? vector_dot(x.first, y.first, i) : 0;
  const auto product = [&](int64_t j) { return double{x.first[j * x.step]} * y.first[j * y.step]; };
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

// Where a tap lies along the spatial axes, in the source and in the weights.
struct Offsets {
  int64_t source = 0;
  int64_t weight = 0;
  bool inside = true;  // Whether it falls inside the source.
};

// Adds up term(offsets). follow(axis, position, visit) calls visit(source, tap) for the taps that
// count there, with a negative source for padding.
template <size_t kAxis = 0, class Follow, class Term>
double sum_over_taps(const Sliding& conv, const View& source, const View& weights, const Index& at,
                     const Follow& follow, const Term& term, Offsets offsets = {}) {
  if constexpr (kAxis < TILEFOLD_MAX_SPATIAL_RANK) {
    if (kAxis < conv.rank) {
      double total = 0;
      follow(conv.axes[kAxis], at[kAxis + 2], [&](int64_t position, int64_t tap) {
        total += sum_over_taps<kAxis + 1>(
            conv, source, weights, at, follow, term,
            {offsets.source + position * source.strides[kAxis + 2],
             offsets.weight + tap * weights.strides[kAxis + 2], offsets.inside && position >= 0});
      });
      return total;
    }
  }
  return term(offsets);
}

double narrow_element(const Sliding& conv, const View& wide, const View& weights, const Index& at) {
  static constexpr float kPadding = 0;
  const float* const source = &wide[{at[0], at[1] / conv.narrow_channels * conv.wide_channels}];
  const float* const kernel = &weights[{at[1]}];
  const auto follow = [](const ConvAxis& axis, int64_t narrow, const auto& visit) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t position = narrow * axis.stride - axis.padding + tap * axis.dilation;
      visit(position < axis.input ? position : -1, tap);
    }
  };
  return sum_over_taps(conv, wide, weights, at, follow, [&](const Offsets& tap) {
    return dot(tap.inside ? Line{source + tap.source, wide.strides[1]} : Line{&kPadding, 0},
               {kernel + tap.weight, weights.strides[1]}, conv.wide_channels);
  });
}

double wide_element(const Sliding& conv, const View& narrow, const View& weights, const Index& at) {
  const int64_t first_channel = at[1] / conv.wide_channels * conv.narrow_channels;
  const float* const source = &narrow[{at[0], first_channel}];
  const float* const kernel = &weights[{first_channel, at[1] % conv.wide_channels}];
  const auto follow = [](const ConvAxis& axis, int64_t wide, const auto& visit) {
    axis.for_each_reader(wide, visit);
  };
  return sum_over_taps(conv, narrow, weights, at, follow, [&](const Offsets& tap) {
    return dot({source + tap.source, narrow.strides[1]}, {kernel + tap.weight, weights.strides[0]},
               conv.narrow_channels);
  });
}

// The first narrow position whose window, moved by `shift`, starts at or past 0.
int64_t first_reaching(const ConvAxis& axis, int64_t shift) {
  return std::min((std::max<int64_t>(-shift, 0) + axis.stride - 1) / axis.stride, axis.output);
}

double weight_element(const Sliding& conv, const View& wide, const View& narrow, const Index& at) {
  struct Loop {
    int64_t count = 1;
    int64_t wide_step = 0;
    int64_t narrow_step = 0;
  };
  // The loops go over the batch, and the narrow positions at which this tap falls inside the wide
  // tensor.
  std::array<Loop, 1 + TILEFOLD_MAX_SPATIAL_RANK> loops{};
  loops[0] = {narrow.shape[0], wide.strides[0], narrow.strides[0]};
  Index narrow_corner{0, at[0]};
  Index wide_corner{0, at[0] / conv.narrow_channels * conv.wide_channels + at[1]};
  for (size_t i = 0; i < conv.rank; ++i) {
    const ConvAxis& axis = conv.axes[i];
    const int64_t shift = at[i + 2] * axis.dilation - axis.padding;
    const int64_t first = first_reaching(axis, shift);
    loops[loops.size() - conv.rank + i] = {first_reaching(axis, shift - axis.input) - first,
                                           wide.strides[i + 2] * axis.stride,
                                           narrow.strides[i + 2]};
    narrow_corner[i + 2] = first;
    wide_corner[i + 2] = first * axis.stride + shift;
  }
  if (std::ranges::any_of(loops, [](const Loop& loop) { return loop.count == 0; })) return 0;
  const float* const x = &wide[wide_corner];
  const float* const y = &narrow[narrow_corner];

  const auto& [images, planes, rows, row] = loops;
  double total = 0;
  for (int64_t n = 0; n < images.count; ++n) {
    for (int64_t d = 0; d < planes.count; ++d) {
      for (int64_t h = 0; h < rows.count; ++h) {
        const auto offset = [&](int64_t Loop::*step) {
          return n * (loops[0].*step) + d * (loops[1].*step) + h * (loops[2].*step);
        };
        total += dot({x + offset(&Loop::wide_step), row.wide_step},
                     {y + offset(&Loop::narrow_step), row.narrow_step}, row.count);
      }
    }
  }
  return total;
}

}  // namespace

double conv_output(const ConvShape& shape, const View& input, const View& weights,
                   const Index& index) {
  return (shape.transposed ? wide_element : narrow_element)(Sliding(shape), input, weights, index);
}

Expected conv_interval(const ConvShape& shape, const IntervalAt& input, const View& weights,
                       const Index& index, bool is_exact) {
  Shape filter = shape.weights();
  filter[0] = 1;
  const int64_t first_input = index[1] / (shape.output_channels / shape.groups) * filter[1];
  Expected sum;
  double magnitude = 0;
  for_each_index(filter, [&](Index tap) {
    Index source{index[0], first_input + tap[1]};
    for (size_t i = 2; i < filter.size(); ++i) {
      const ConvAxis& axis = shape.axes[i - 2];
      source[i] = index[i] * axis.stride - axis.padding + tap[i] * axis.dilation;
      if (source[i] < 0 || source[i] >= axis.input) return;
    }
    tap[0] = index[1];
    const double weight = weights[tap];
    const Expected x = input(source);
    sum.value += weight * x.value;
    sum.low += weight * (weight < 0 ? x.high : x.low);
    sum.high += weight * (weight < 0 ? x.low : x.high);
    magnitude += x.may_be_nan ? HUGE_VAL : std::abs(weight) * std::max(-x.low, x.high);
  });
  if (!(magnitude < std::numeric_limits<float>::max())) {
    return {sum.value, -HUGE_VAL, HUGE_VAL, true};
  }
  const double slack = is_exact ? 0 : static_cast<double>(shape.terms() + 2) * 0x1p-24 * magnitude;
  return {sum.value, sum.low - slack, sum.high + slack};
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
  static constexpr float kOne = 1;
  Shape rows = grad_output.shape;
  rows[1] = 1;
  const int64_t row_length = std::exchange(rows.back(), 1);
  double total = 0;
  for_each_index(rows, [&](Index row) {
    row[1] = channel;
    total += dot({&grad_output[row], grad_output.strides.back()}, {&kOne, 0}, row_length);
  });
  return total;
}

double ConvReference::sum(const Index& output) const {
  return conv_output(shape, input, weights, output) +
         (bias.data != nullptr ? bias[{output[1]}] : 0);
}

Expected ConvReference::finish(const Index& output, Expected x) const {
  return apply_post_ops(post_ops, shape.axes.size() + 2, output, x);
}

}  // namespace tilefold::reference

// One convolution, validated and in the single form that planning and the drivers know.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/arithmetic.hpp"
#include "kernels/post_op.hpp"

namespace tilefold::impl::conv {

// The batch is an axis like the others, with one tap. Lower ranks have outer axes of extent 1.
enum : int { kBatch, kDepth, kHeight, kWidth, kAxes };

using Point = std::array<int64_t, kAxes>;
using Box = std::array<Range, kAxes>;

inline int64_t volume(const Point& extents) {
  int64_t product = 1;
  for (const int64_t extent : extents) product = capped_product(product, extent);
  return product;
}

// Point `index` of a grid in row-major order, starting again after the last.
inline Point unravel(int64_t index, const Point& extents) {
  Point point;
  for (int axis = kWidth; axis >= 0; index /= extents[axis--]) point[axis] = index % extents[axis];
  return point;
}

// Calls visit(point) for the start of each row of the box.
template <class Visit>
void for_each_row(const Box& box, const Point& step, const Visit& visit) {
  for (int64_t n = box[kBatch].begin; n < box[kBatch].end; n += step[kBatch]) {
    for (int64_t d = box[kDepth].begin; d < box[kDepth].end; d += step[kDepth]) {
      for (int64_t h = box[kHeight].begin; h < box[kHeight].end; h += step[kHeight]) {
        visit(Point{n, d, h, box[kWidth].begin});
      }
    }
  }
}

constexpr Point kEveryRow{1, 1, 1, 1};
constexpr Point kEveryPlane{1, 1, kHuge, 1};

struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;  // Before. That after follows from the sizes.

  // Which input an output reads at a tap. Outside [0, input) it is padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - padding;
  }
  int64_t span(int64_t outputs) const { return (outputs - 1) * stride + (taps - 1) * dilation + 1; }
  Range taps_inside(int64_t position) const {
    return steps_inside(source(position, 0), dilation, taps, input);
  }
  bool is_padded() const { return padding > 0 || span(output) > input; }
};

// In floats.
struct Strides {
  Point pixel{};
  int64_t channel = 1;

  int64_t offset(const Point& point, int64_t channel_index) const {
    return point[kBatch] * pixel[kBatch] + point[kDepth] * pixel[kDepth] +
           point[kHeight] * pixel[kHeight] + point[kWidth] * pixel[kWidth] +
           channel_index * channel;
  }
  static Strides dense(const Point& extents, int64_t pixel_floats);
};

struct Problem {
  std::array<Axis, kAxes> axes;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  bool finite_weights = true;  // If not, padding cannot be left out: 0 times infinity is NaN.

  Strides input;
  std::vector<Strides>
      tensors;  // The epilogue's: the output, then operands broadcast to its shape.
  std::vector<PostOp> post_ops;

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t output_channels() const { return groups * group_outputs; }
  Point along_axes(int64_t Axis::*field) const {
    return {axes[kBatch].*field, axes[kDepth].*field, axes[kHeight].*field, axes[kWidth].*field};
  }
};

// The same problem with rows as long as they can be: idle axes are dropped, and a 1x1 convolution
// of dense tensors becomes one row.
Problem with_long_rows(Problem problem);

// The memory of one call.
struct Pointers {
  const float* input = nullptr;
  float* const* tensors = nullptr;
  const float* weights = nullptr;
  const float* transformed_weights = nullptr;
};

}  // namespace tilefold::impl::conv

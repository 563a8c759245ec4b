// One convolution, validated and in the single form that planning and the drivers know.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/float_mode.hpp"
#include "base/quantization.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/common/post_op.hpp"
#include "ops/core/axis.hpp"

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
  for (int axis = kWidth; axis >= 0; --axis) {
    const int64_t outer = quotient(index, extents[axis]);
    point[axis] = index - outer * extents[axis];
    index = outer;
  }
  return point;
}

inline Point corner_of(const Box& box) {
  return {box[kBatch].begin, box[kDepth].begin, box[kHeight].begin, box[kWidth].begin};
}

inline Box at_origin(Box box) {
  for (Range& range : box) range = {0, range.size()};
  return box;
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

// Extents cut into blocks, which are numbered in row-major order.
class Grid {
 public:
  Grid(const Point& extents, const Point& block) : extents_(extents), block_(block) {
    for (int i = 0; i < kAxes; ++i) counts_[i] = ceil_div(extents[i], block[i]);
  }

  int64_t count() const { return volume(counts_); }

  // After the last comes the first again.
  Box operator[](int64_t index) const {
    const Point place = unravel(index, counts_);
    Box box;
    for (int i = 0; i < kAxes; ++i) box[i] = nth_block(extents_[i], block_[i], place[i]);
    return box;
  }

 private:
  Point extents_;
  Point block_;
  Point counts_{};
};

// In elements.
struct Strides {
  Point pixel{};
  int64_t channel = 1;  // From block to block, if there are blocks.
  Type type = Type::f32;
  int64_t block = 1;

  bool has_contiguous_channels() const { return channel == 1 && block == 1; }

  int64_t offset(const Point& point, int64_t channel_index) const {
    const int64_t blocks = quotient(channel_index, block);
    return point[kBatch] * pixel[kBatch] + point[kDepth] * pixel[kDepth] +
           point[kHeight] * pixel[kHeight] + point[kWidth] * pixel[kWidth] + blocks * channel +
           (channel_index - blocks * block);
  }

  template <class Void>
  auto at(Void* data, const Point& point, int64_t channel_index = 0) const {
    return moved(data, offset(point, channel_index) * size_of(type));
  }

  Strides of_every(const Point& steps) const {
    Strides strides = *this;
    for (int i = 0; i < kAxes; ++i) strides.pixel[i] *= steps[i];
    return strides;
  }

  // For a copy of rows along the width.
  RunStrides runs() const { return {pixel[kWidth], channel, pixel[kHeight], type, block}; }

  static Strides dense(const Point& extents, int64_t pixel_elements, Type type = Type::f32);
};

// Where the caller's weights lie, in elements.
struct WeightLayout {
  Point taps{1, 1, 1, 1};
  Strides strides;  // Of the taps, and of a group's inputs.
  int64_t output = 0;
  int64_t group = 0;
  bool flipped = false;  // The problem's taps are the caller's in reverse.

  // The first weight of an output channel.
  template <class Void>
  Void* filter(Void* weights, int64_t channel, int64_t group_outputs) const {
    const int64_t offset = channel / group_outputs * group + channel % group_outputs * output;
    return moved(weights, offset * size_of(strides.type));
  }
};

// A sum that underflows to -0 stays so if a plan leaves padding out, and becomes +0 if it adds it.
// So that plans agree in every bit, a padded problem adds +0 first of all.
constexpr PostOp kUnsignZeros{PostOpKind::linear, 1, 0};

struct Problem {
  std::array<Axis, kAxes> axes;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  bool needs_gemm = false;  // Winograd needs outputs in the lanes, and panels within groups.

  Type weight_type = Type::f32;  // f32 wherever the products must be.
  bool has_input_zero_points = false;
  int64_t largest_sum = 0;  // That any input can make with these int8 weights.

  // Only finite weights may either meet the padding or leave it out: 0 times infinity is NaN.
  // The padding of a transposed convolution is ours, and that of any other is the caller's zeros.
  bool finite_weights = true;
  bool transposed = false;

  std::optional<WeightLayout> given_weights;  // If they come with each call.
  Strides input;
  // The epilogue's: the output, then operands broadcast to its shape.
  std::vector<Strides> tensors;
  std::vector<PostOp> post_ops;
  bool has_bias = false;  // It is the first operand, and one of the post-ops adds it.

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t output_channels() const { return groups * group_outputs; }
  int64_t depth() const { return volume(along_axes(&Axis::taps)) * group_inputs; }
  bool is_int8() const { return weight_type == Type::s8; }
  bool is_padded() const { return std::ranges::any_of(axes, &Axis::is_padded); }
  bool must_skip_padding() const { return transposed && !finite_weights && is_padded(); }
  // What a box, or a block, covers of the output with all its phases.
  Box elements_of(Box box) const {
    for (int i = 0; i < kAxes; ++i) box[i] = axes[i].elements(box[i]);
    return box;
  }
  Point elements_of(Point block) const {
    for (int i = 0; i < kAxes; ++i) block[i] = axes[i].elements({0, block[i]}).size();
    return block;
  }

  // On each axis. They are numbered by their first tap.
  Point phases_with_taps() const {
    Point counts;
    for (int i = 0; i < kAxes; ++i) counts[i] = std::min(axes[i].taps, axes[i].taps_apart());
    return counts;
  }

  Point along_axes(int64_t Axis::*field) const {
    return {axes[kBatch].*field, axes[kDepth].*field, axes[kHeight].*field, axes[kWidth].*field};
  }
};

// The same problem with rows as long as they can be: idle axes are dropped, and a 1x1 convolution
// of dense tensors becomes one row.
Problem with_long_rows(Problem problem);

// An empty batch becomes one of 1, so that it asks for the scratch that any other would.
template <class AnyProblem>
AnyProblem with_a_sample(AnyProblem problem) {
  if (problem.axes[kBatch].output == 0) problem.axes[kBatch] = {};
  return problem;
}

// With dense channels-last tensors and no post-ops.
Problem in_plain_form(Problem problem);

// The memory of one call.
struct Pointers {
  const void* input = nullptr;
  void* const* tensors = nullptr;
  const float* weights = nullptr;
  const float* transformed_weights = nullptr;
  void* given_weights = nullptr;  // Or their gradient.
  void* bias_gradient = nullptr;

  // For int8: what the layer brings, and what a Quantizer makes of it.
  const Quantizations* quantization = nullptr;
  const int32_t* tap_sums = nullptr;
  const int32_t* input_offsets = nullptr;
  const uint8_t* padding = nullptr;
  const int32_t* starts = nullptr;

  Denormals denormals = Denormals::flushed;
  std::atomic<bool>* spoiled = nullptr;  // See Driver::run.
};

}  // namespace tilefold::impl::conv

// Pooling's settings and their checks, and the problem that its plan solves.
#pragma once

#include "base/tensor.hpp"
#include "ops/core/post_op_chain.hpp"
#include "ops/pool/walk.hpp"

namespace tilefold::impl::pool {

// These have the C ABI's numbers.
enum class Kind : int32_t { max, average, average_with_padding };
constexpr int64_t kWholeAxis = -1;

struct Settings {
  using PerAxis = std::array<int64_t, 3>;

  Kind kind{};
  PerAxis window{1, 1, 1};
  PerAxis stride{1, 1, 1};
  PerAxis dilation{1, 1, 1};
  PerAxis padding_before{};
  PerAxis padding_after{};
  int64_t spatial_rank = 0;  // 0 allows any.
  bool ceil_mode = false;
};

// Refuses settings that are wrong for every input.
void validate(const Settings& settings);

// Gives the output's shape, or refuses an input that does not suit the settings.
Shape output_shape(const Settings& settings, const Shape& input);

using Walks = std::array<Walk, kAxes>;

// The first of `tensors` is the result: the output, or in the backward pass the input's gradient.
struct Problem : Destination {
  Problem(const Settings& settings, const Shape& shape);  // The shape is the input's.

  bool reads_input() const { return !grad_output || kind == Kind::max; }
  Point inputs() const { return along(axes, &Axis::input); }
  Point results() const { return grad_output ? inputs() : along(axes, &Axis::output); }

  std::array<Axis, kAxes> axes;
  int64_t channels;
  Strides input;
  Kind kind;
  Walks forward;
  Walks backward;
  std::optional<Strides> grad_output;  // Only in the backward pass.
};

}  // namespace tilefold::impl::pool

// A call of local response normalisation, reduced to axes that a window runs along or does not.
#pragma once

#include <array>
#include <cstdint>

#include "base/tensor.hpp"
#include "kernels/lrn_rows.hpp"
#include "ops/workspace.hpp"

namespace tilefold::impl::lrn {

// The C ABI's numbers.
enum class Region : int32_t { across_channels, within_channel };
enum class Convention : int32_t { pytorch, onnx, onednn };

struct Settings {
  int64_t window = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 1;
  Region region = Region::across_channels;
  Convention convention = Convention::pytorch;
};

// The tensors of a call. The forward pass has an empty gradient, whose strides are 0.
constexpr int kInput = 0;
constexpr int kGradient = 1;
constexpr int kResult = 2;
template <class T>
using PerTensor = std::array<T, 3>;

// Vectors along a shorter axis would be so empty that a transposition costs less.
constexpr int64_t kShortestRow = 8;

struct Axis {
  int64_t extent = 1;
  int64_t before = 0;  // The window's reach, cut to what can lie inside the axis.
  int64_t after = 0;
  PerTensor<int64_t> strides{};
  int logical = 0;  // Its place in the shape.

  int64_t halo() const { return before + after; }
  int64_t taps() const { return halo() + 1; }
};

using Axes = std::array<Axis, kMaxRank>;
using Index = std::array<int64_t, kMaxRank>;

struct Problem {
  // The result's innermost comes first. Neighbours that act as one are merged, which leaves axes of
  // extent 1 at the end.
  Axes axes;
  LrnFormula formula;
  bool backward = false;

  // Whether vectors can run along the first axis of every tensor as it lies.
  bool has_contiguous_rows() const {
    return axes[0].extent >= kShortestRow &&
           axes[0].strides == PerTensor<int64_t>{1, backward ? 1 : 0, 1};
  }
};

Problem make_problem(const Settings& settings, Pass pass, const PerTensor<Tensor>& tensors);

}  // namespace tilefold::impl::lrn

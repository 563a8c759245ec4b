// The settings of local response normalisation (LRN), and the problem that its plans solve. A
// problem makes no difference between channels and pixels: each axis just has a window or none.
#pragma once

#include <array>
#include <cstdint>

#include "base/tensor.hpp"
#include "ops/core/call.hpp"
#include "ops/lrn/kernels/rows.hpp"

namespace tilefold::impl::lrn {

// These have the C ABI's numbers.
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

// These index a call's tensors. In the forward pass the gradient is empty, and its strides are 0.
constexpr int kInput = 0;
constexpr int kGradient = 1;
constexpr int kResult = 2;
template <class T>
using PerTensor = std::array<T, 3>;

inline PerTensor<Tensor> tensors_of(const Call& call) {
  return {call.input_values(), call.pass == Pass::forward ? Tensor{} : call.output, call.result()};
}

// A pointer to elements of any type.
struct Pointer {
  void* address = nullptr;
  Type type = Type::f32;

  Pointer operator+(int64_t count) const { return {moved(address, count * size_of(type)), type}; }
};

// The least extent of an axis for vectors to run along. On a shorter one they would be so empty
// that a transposition costs less.
constexpr int64_t kShortestRow = 8;

struct Axis {
  int64_t extent = 1;
  int64_t before = 0;  // The window's reach, cut to what can lie inside the axis.
  int64_t after = 0;
  PerTensor<int64_t> strides{};
  PerTensor<int64_t> blocks{1, 1, 1};  // Above 1, the stride is from block to block.
  int logical = 0;                     // The axis's index in the caller's shape.

  int64_t halo() const { return before + after; }
  int64_t taps() const { return halo() + 1; }
  bool is_blocked() const { return blocks != PerTensor<int64_t>{1, 1, 1}; }
  int64_t step(int tensor) const { return blocks[tensor] > 1 ? 1 : strides[tensor]; }
};

using Axes = std::array<Axis, kMaxRank>;
using Index = std::array<int64_t, kMaxRank>;

struct Problem {
  // The axes are in the order of the result's strides, innermost first. Neighbours that can act as
  // one axis are merged, which leaves axes of extent 1 at the end.
  Axes axes;
  LrnFormula formula;
  bool backward = false;
  PerTensor<Type> types{};

  // Whether the first axis is long enough for vectors, and contiguous in every tensor. In a blocked
  // tensor it need be so only within a block.
  bool has_contiguous_rows() const {
    return axes[0].extent >= kShortestRow && axes[0].step(kInput) == 1 &&
           axes[0].step(kResult) == 1 && (!backward || axes[0].step(kGradient) == 1);
  }
};

Problem make_problem(const Settings& settings, Pass pass, const PerTensor<Tensor>& tensors);

}  // namespace tilefold::impl::lrn

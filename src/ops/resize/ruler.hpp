// A ruler says which inputs each output of one axis comes from. It rounds just as PyTorch or ONNX
// Runtime does, since the last bit of a coordinate can pick another pixel.
#pragma once

#include <array>

#include "ops/resize/resize.hpp"

namespace tilefold::impl::resize {

// The inputs of one output. Neither index falls as the output's grows. A nearest output has one
// input, which is given twice.
struct Sources {
  std::array<int64_t, 2> indices{};
  std::array<float, 2> weights{1, 0};
};

class Ruler {
 public:
  Ruler() = default;  // For an axis that the tensors lack.

  // Axis 0 is the first spatial one. Its extents must not be 0.
  Ruler(const Settings& settings, const Shape& input, const Shape& output, int axis);

  // These need a KernelFloatMode.
  void measure(Range outputs, Sources* sources) const;
  Sources operator[](int64_t output) const {
    Sources sources;
    measure({output, output + 1}, &sources);
    return sources;
  }

 private:
  int64_t pytorch_nearest(int64_t output) const;
  float pytorch_coordinate(int64_t output) const;
  Sources pytorch_linear(int64_t output) const;
  float onnx_coordinate(int64_t output) const;
  int64_t onnx_nearest(int64_t output) const;
  Sources onnx_linear(int64_t output) const;

  // Rounds down, to an index that the input has.
  int64_t index_at(float coordinate) const;

  Mode mode_ = Mode::nearest;
  Coordinates coordinates_ = Coordinates::pytorch;
  int64_t inputs_ = 1;
  int64_t outputs_ = 1;
  float scale_ = 1;  // Inputs for each output in PyTorch, and the reverse in ONNX.

  // PyTorch has a second kernel, with its own arithmetic, for small 2-D results. It also uses that
  // for channels-last tensors, but here the layout must not change a result.
  bool is_small_image_ = false;
};

constexpr bool is_pytorchs(Coordinates coordinates) {
  return coordinates <= Coordinates::pytorch_corners;
}

}  // namespace tilefold::impl::resize

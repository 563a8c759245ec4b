// Winograd's first stage, B^T d B. The weight gradient takes the outputs' gradient through it too.
#pragma once

#include <optional>

#include "base/scratch.hpp"
#include "kernels/copy.hpp"
#include "kernels/winograd_transforms.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

// A tensor as the transform reads it: `chunk` channels at a time, or what is left of them.
struct TiledTensor {
  Axis height;
  Axis width;
  Strides strides;
  int64_t channels;
  int64_t chunk;

  static TiledTensor input_of(const Problem& problem, int64_t chunk) {
    return {problem.axes[kHeight], problem.axes[kWidth], problem.input, problem.group_inputs,
            chunk};
  }
};

// For the input, into planes that are this far apart.
TransformShape input_transform_shape(const Problem& problem, Tile tile, int64_t plane_stride);

class InputTransform {
 public:
  // A tile has `plane_row` floats in each plane. No run will have more tiles than `longest_run`.
  InputTransform(const TiledTensor& tensor, Tile tile, TransformShape shape, int64_t plane_row,
                 int64_t longest_run, const Target& target, ScratchLayout& layout);

  // `planes` points to the row of the run's first tile. `zero_points` is a pixel of the input's
  // type.
  void operator()(const void* input, const TileRun& run, Range channels, float* planes,
                  std::byte* scratch, const uint8_t* zero_points = nullptr) const;

 private:
  Axis height_;
  Axis width_;
  Tile tile_;
  Strides caller_;
  int64_t plane_row_;
  bool in_place_;
  int64_t chunk_;  // Channels at a time.
  Type read_type_;
  Type plane_type_;
  std::vector<float> zeros_;
  BySize<ForwardTransform> transform_;

  // For an input whose channels are not contiguous.
  BySize<Copier> copy_;
  Slot<std::byte> staged_;
  int64_t staged_row_ = 0;
};

}  // namespace tilefold::impl::conv

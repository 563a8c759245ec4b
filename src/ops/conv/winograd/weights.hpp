// G g G^T, stored [panel][position][input][width]. For int8, each "input" is a word of two.
#pragma once

#include "base/scratch.hpp"
#include "kernels/winograd_transforms.hpp"
#include "ops/conv/pack.hpp"
#include "ops/conv/plan.hpp"

namespace tilefold::impl::conv {

// In floats. The extra line keeps the planes in different cache sets.
constexpr int64_t weight_plane(int64_t inputs, int64_t width) {
  return inputs * width + kLineFloats;
}

// Where a panel's planes start, in floats.
int64_t transformed_offset(const Panels& panels, Tile tile, int64_t index);
int64_t transformed_weight_bytes(const Panels& panels, Tile tile);

class WeightTransform {
 public:
  // From pieces of `piece_depth` inputs, or what is left of them, to planes of `plane_depth`.
  WeightTransform(const Panels& panels, Tile tile, int64_t piece_depth, int64_t plane_depth,
                  const Target& target);

  void operator()(const float* piece, const Panel& panel, int64_t inputs, float* planes) const;

 private:
  BySize<BySize<PlaneTransform>> by_outputs_and_inputs_;
};

// For weights that come with the call: packs a piece in the worker's scratch, and transforms it.
class GivenWeightTransform {
 public:
  GivenWeightTransform(const WeightLayout& weights, const Panels& panels, Tile tile,
                       int64_t piece_depth, int64_t plane_depth, const Target& target,
                       ScratchLayout& layout);

  void operator()(void* weights, const Panel& panel, Range inputs, float* planes,
                  std::byte* scratch) const;

 private:
  Packer pack_;
  WeightTransform transform_;
  Slot<float> piece_;
};

}  // namespace tilefold::impl::conv

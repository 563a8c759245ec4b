// Winograd's first stage: B^T d B.
#pragma once

#include <optional>

#include "base/scratch.hpp"
#include "kernels/copy.hpp"
#include "kernels/winograd_transforms.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

class InputTransform {
 public:
  // No run will have more tiles than `longest_run`.
  InputTransform(const Problem& problem, Tile tile, const PlaneLayout& planes, int64_t longest_run,
                 const Target& target, ScratchLayout& layout);

  // `planes` points to the row of the run's first tile.
  void operator()(const float* input, const TileRun& run, float* planes, std::byte* scratch) const;

 private:
  Axis height_;
  Axis width_;
  Tile tile_;
  Strides caller_;
  int64_t channels_;
  int64_t plane_row_;
  int64_t chunk_;  // Channels at a time.
  std::vector<float> zeros_;
  BySize<ForwardTransform> transform_;

  // For an input whose channels are not contiguous.
  std::optional<BySize<Copier>> copy_;
  Slot<float> staged_;
  int64_t staged_row_ = 0;
};

}  // namespace tilefold::impl::conv

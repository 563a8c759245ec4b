// Winograd's third stage: A^T M A and the epilogue. One NaN or infinity would spoil a whole tile,
// so a tile whose sums are not finite is computed again directly. Where the weights come with the
// call, and so are not at hand in packed form, the whole call is.
#pragma once

#include "kernels/winograd_transforms.hpp"
#include "ops/conv/direct/blocks.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

class OutputTransform {
 public:
  // No run will have more tiles than `longest_run`.
  OutputTransform(const Problem& problem, const Panels& panels, const Tile& tile,
                  const PlaneLayout& planes, int64_t longest_run, const Cpu& cpu,
                  ScratchLayout& layout);

  // `products` points to the panel's channels in the row of the run's first tile.
  void operator()(const float* products, const TileRun& run, const Point& phase, const Panel& panel,
                  const Pointers& pointers, std::byte* scratch) const;

 private:
  void compute_directly(const Point& first, const Point& counts, const Point& phase,
                        const Panel& panel, const OutputBlock& block) const;

  std::array<Axis, kAxes> axes_;
  Point outputs_;
  Point steps_;  // Between a tile's positions.
  Point direct_block_{};
  PlaneLayout planes_;
  int64_t depth_;
  size_t weight_floats_;
  OutputStage output_;
  std::optional<DirectBlocks> direct_;
  BySize<BySize<InverseTransform>> by_channels_and_columns_;
};

}  // namespace tilefold::impl::conv

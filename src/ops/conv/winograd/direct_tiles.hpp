// Computes a tile again by direct convolution, where Winograd's result for it is not accurate.
#pragma once

#include "ops/conv/direct/blocks.hpp"
#include "ops/conv/direct/given_panels.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

class DirectTiles {
 public:
  DirectTiles(const Problem& problem, const Panels& panels, const Tile& tile,
              const OutputStage& output, const Cpu& cpu, ScratchLayout& layout);

  // Gives a panel's weights, as DirectBlocks reads them.
  std::span<const Word> weights_of(int64_t panel, const ConvBlock& block) const;

  // `counts` are the tile's outputs from the position `first` on, and `phase` is as on Axis.
  void compute(const Point& first, const Point& counts, const Point& phase, const Panel& panel,
               std::span<const Word> weights, const ConvBlock& block) const;

 private:
  Panels panels_;
  int64_t depth_;
  Point steps_;  // The distance between a tile's positions.
  Point block_;
  DirectBlocks blocks_;
  std::optional<GivenPanels> given_;
};

}  // namespace tilefold::impl::conv

#include "ops/conv/winograd/direct_tiles.hpp"

namespace tilefold::impl::conv {
namespace {

// A direct block has neighbouring outputs, so it is one wide where a tile's outputs are apart.
Point block_within(const Problem& problem, const Tile& tile, const Point& steps) {
  Point block;
  for (int i = 0; i < kAxes; ++i) {
    block[i] = steps[i] * problem.axes[i].phases == 1 ? tile.outputs[i] : 1;
  }
  return block;
}

}  // namespace

DirectTiles::DirectTiles(const Problem& problem, const Panels& panels, const Tile& tile,
                         const OutputStage& output, const Cpu& cpu, ScratchLayout& layout)
    : panels_(panels),
      depth_(panels.depth(problem)),
      steps_(Tiling(problem, tile).steps()),
      block_(block_within(problem, tile, steps_)),
      blocks_(problem, panels, DirectScheme{block_}, cpu, output, layout) {
  if (problem.given_weights)
    given_.emplace(problem, panels, 1, problem.is_padded(), cpu.target, layout);
}

std::span<const Word> DirectTiles::weights_of(int64_t panel, const ConvBlock& block) const {
  if (given_) return given_->pack({panel, panel + 1}, block.pointers, block.scratch);
  return {block.pointers.weights + panels_[panel].column * depth_,
          static_cast<size_t>(panels_[panel].width * depth_)};
}

void DirectTiles::compute(const Point& first, const Point& counts, const Point& phase,
                          const Panel& panel, std::span<const Word> weights,
                          const ConvBlock& block) const {
  const Grid grid(counts, block_);
  for (int64_t index = 0; index < grid.count(); ++index) {
    Box box = grid[index];
    for (int i = 0; i < kAxes; ++i) {
      const int64_t begin = first[i] + box[i].begin * steps_[i];
      box[i] = {begin, begin + box[i].size()};
    }
    blocks_.stage(box, panel, block);
    blocks_.compute(box, panel, weights, 0, block, {}, phase);
  }
}

}  // namespace tilefold::impl::conv

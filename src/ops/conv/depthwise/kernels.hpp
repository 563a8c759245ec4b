// The kernels for depthwise layers with small windows. They unroll a tile of several rows with all
// its phases, and add each output's products in the window kernel's order, so they give its bits.
#pragma once

#include "ops/conv/weights/panels.hpp"
#include "ops/core/tiles/image_tiles.hpp"

namespace tilefold::impl::conv {

// Gives the tiles for a kernel that has channels in its lanes, if the layouts suit it.
std::optional<ImageTiles> interleaved_tiles(const Problem& problem, const Cpu& cpu);

// A call computes a block of tiles for a panel of so many channels, whose weights are its
// `factors`.
TileKernel generate_interleaved_depthwise(const Problem& problem, const ImageTiles& image,
                                          const Point& block, int64_t channels, const Cpu& cpu);

// This one has pixels in its lanes. A call takes any of the channels of one panel.
TileKernel generate_planar_depthwise(const Problem& problem, const ImageTiles& image,
                                     const Target& target);

}  // namespace tilefold::impl::conv

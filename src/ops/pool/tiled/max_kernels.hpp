// The two kernels of a maximum's gradient. The first notes which tap of each window wins, by its
// number in row-major order, and in the second each input gathers from the windows that it won.
// The notes are a call's `factors`, and each lane has one channel.
#pragma once

#include "ops/core/tiles/image_tiles.hpp"
#include "ops/pool/problem.hpp"

namespace tilefold::impl::pool {

// The tiles are of windows, one column wide. A call takes one row of them.
TileKernel generate_winners(const Problem& problem, const ImageTiles& windows, const Strides& notes,
                            int64_t channels, const Target& target);

// The tiles are of inputs, and a call's `input` is the outputs' gradient.
TileKernel generate_gather(const Problem& problem, const ImageTiles& inputs, const Strides& notes,
                           int64_t channels, const Target& target);

}  // namespace tilefold::impl::pool

// G g G^T, computed once for each tile size and stored [panel][position][input][width].
#pragma once

#include "base/memory.hpp"
#include "ops/conv/panels.hpp"
#include "ops/conv/plan.hpp"

namespace tilefold::impl::conv {

int64_t transformed_weight_bytes(const Panels& panels, Tile tile);

// `weights` are the layer's own copy.
Buffer transform_weights(const float* weights, const Panels& panels, Tile tile,
                         const Target& target);

}  // namespace tilefold::impl::conv

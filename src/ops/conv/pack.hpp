// The layer's own copy of its weights, stored [panel][tap][input of the group][width]. Direct
// kernels read it as it is, so they need no packed form beside it.
#pragma once

#include "base/memory.hpp"
#include "base/tensor.hpp"
#include "ops/conv/panels.hpp"

namespace tilefold::impl::conv {

// `weights` is (O, I / groups, spatial...).
Buffer pack_weights(const Tensor& weights, const Panels& panels, const Target& target);

bool all_finite(const Buffer& floats);

}  // namespace tilefold::impl::conv

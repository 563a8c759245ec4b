// Decides whether a call flushes denormal numbers to 0.
//
// Flushing keeps the denormal weights of dead channels from costing a hundredfold on some CPUs. But
// where all the products of a sum are tiny, it passes through denormals, and flushing would cost it
// digits. Both functions read a sample of pixels, whose places follow from the shape alone.
#pragma once

#include "base/float_mode.hpp"
#include "base/tensor.hpp"

namespace tilefold::impl::conv {

// Gives the largest magnitude that it finds, but stops at one of ordinary size. Gives 1 if it finds
// only zeros.
float size_of_factor(const Tensor& tensor);

// It keeps them if it finds a pixel that is not 0, and that a factor of this size makes tiny in all
// its channels.
Denormals denormals_for(const Tensor& data, float factor = 1);

}  // namespace tilefold::impl::conv

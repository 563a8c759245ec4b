// Decides whether a call flushes denormal numbers to 0.
//
// Flushing keeps the denormal weights of dead channels from costing a hundredfold on some CPUs. But
// where all the data is tiny, its sums pass through denormals, and flushing would cost them digits.
#pragma once

#include "base/float_mode.hpp"
#include "base/tensor.hpp"

namespace tilefold::impl::conv {

// It keeps them if a sample of the tensor has tiny values, and no others but 0. The sample depends
// only on the shape, and ends at the first ordinary value.
Denormals denormals_for(const Tensor& data);

}  // namespace tilefold::impl::conv

// Softmax along one axis. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <cstdint>

#include "tilefold/cpp/layer.hpp"

namespace tilefold {

/// See tilefold_softmax.
inline void softmax(const ConstTensor& input, const Tensor& output, int32_t axis = -1,
                    const Call& call = {}) {
  detail::call_c(tilefold_softmax, input, output, axis, call);
}

}  // namespace tilefold

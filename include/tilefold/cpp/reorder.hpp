// Copies between layouts and types. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <cstdint>

#include "tilefold/cpp/layer.hpp"

namespace tilefold {

/// Copies a tensor into another layout, type or quantization. See tilefold_reorder.
inline void reorder(const ConstTensor& input, const Tensor& output, const Call& call = {},
                    int32_t axis = 1) {
  detail::call_c(tilefold_reorder, input, output, axis, call);
}

}  // namespace tilefold

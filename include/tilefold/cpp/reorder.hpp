// Copies between layouts and types. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <cstdint>

#include "tilefold/cpp/call.hpp"

namespace tilefold {

/// See tilefold_reorder.
inline void reorder(const ConstTensor& input, const Tensor& output, const Call& call = {},
                    int32_t axis = 1) {
  detail::check(
      tilefold_reorder(input.c_tensor(), output.c_tensor(), axis, detail::CCall(call).get()));
}

}  // namespace tilefold

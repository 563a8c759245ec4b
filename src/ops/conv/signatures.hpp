// These overloads of `sign` add a convolution's settings and its menu to a layer's signature.
#pragma once

#include "ops/conv/planning/menu.hpp"
#include "ops/conv/settings.hpp"
#include "ops/core/signature.hpp"

namespace tilefold::impl::conv {

inline void sign(Signature& signature, const Settings& settings) {
  const auto& [stride, dilation, before, after, output_padding, same_padding, transposed, groups,
               algorithm, post_ops, max_packed_bytes, prologue, follows_relu] = settings;
  signature.add(stride, dilation, before, after, output_padding, same_padding, transposed, groups,
                algorithm, post_ops, max_packed_bytes, prologue, follows_relu);
}

inline void sign(Signature& signature, const Tile& tile) {
  const auto& [outputs, taps, fold] = tile;
  signature.add(outputs, taps, fold);
}

inline void sign(Signature& signature, const Menu& menu) {
  const auto& [direct, tiles] = menu;
  signature.add(direct, tiles);
}

}  // namespace tilefold::impl::conv

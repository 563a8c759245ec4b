// What the stages of Winograd's algorithm note of one tile, for judging its accuracy.
#pragma once

#include "ops/conv/winograd/blank_windows.hpp"

namespace tilefold::impl::conv {

struct TileNotes {
  std::array<float, kLineFloats>
      energies{};   // Their sum is that of the weighted, transformed inputs.
  TileMask blanks;  // The outputs that are known to read only zeros.
};

}  // namespace tilefold::impl::conv

// Nearest and linear resizing by PyTorch's and ONNX's rules, in float64, one element at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/formula.hpp"
#include "reference/view.hpp"

namespace tilefold::reference {

/// The fields are those of tilefold_resize_options, with an entry for each spatial axis.
struct ResizeReference {
  int32_t mode = TILEFOLD_RESIZE_NEAREST;
  int32_t coordinates = TILEFOLD_COORDINATES_PYTORCH;
  std::vector<double> scales{};  // If there are none, `sizes` counts.
  Shape sizes{};

  /// A linear resize may work its coordinates out in f32. A nearest one is exact, except where the
  /// rule's own implementations choose different inputs. Any value between those is then right.
  Formula of(const View& input) const;
};

}  // namespace tilefold::reference

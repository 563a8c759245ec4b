// Merges neighbouring axes that can act as one, so that loops over them are few and long.
#pragma once

#include <vector>

namespace tilefold::impl {

// The axes have an `extent`, and the innermost comes first. Those of extent 1 are left out.
// continues(inner, outer) says whether one step along `outer` is a step past the end of `inner`.
template <class Axis, class Continues>
std::vector<Axis> merge_axes(const std::vector<Axis>& axes, const Continues& continues) {
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (axis.extent == 1) continue;
    if (!merged.empty() && continues(merged.back(), axis)) {
      merged.back().extent *= axis.extent;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

}  // namespace tilefold::impl

// Tensors that are computed an element at a time, since a check may want only a sample of them.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "reference/view.hpp"

namespace tilefold::reference {

using Elements = std::function<double(const Index&)>;

/// Like `compute`, but calls it once for each index. A gradient's element needs a value from each
/// window over it, which would otherwise take the square of a window's time.
template <class Compute>
auto remembering(const Shape& shape, const Compute& compute) {
  const auto known = std::make_shared<std::unordered_map<int64_t, decltype(compute(Index{}))>>();
  return [=](const Index& index) {
    int64_t place = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) place = place * shape[axis] + index[axis];
    const auto [entry, is_new] = known->try_emplace(place);
    if (is_new) entry->second = compute(index);
    return entry->second;
  };
}

}  // namespace tilefold::reference

// Chooses the elements of a large result that are checked.
#pragma once

#include <cstdint>
#include <functional>

#include "reference/view.hpp"

namespace tilefold::cli {

using namespace reference;

/// Along a longer axis than twice this, a border is sampled this far from each end.
inline constexpr int64_t kBorderReach = 1 << 17;

/// Visits every element if there are at most `budget`. Otherwise it visits, whatever the budget,
/// every corner, and every position on each axis with each other axis at its first and at its last
/// position. That takes in all borders and the tail of any blocking. The rest of the budget goes to
/// one random element in each of as many equal stretches. All come in order, so that neighbours
/// share the cache.
void for_each_sampled(const Shape& shape, int64_t budget,
                      const std::function<void(const Index&)>& visit);

}  // namespace tilefold::cli

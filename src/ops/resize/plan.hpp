// The plan of a resize. A task is a box of output pixels by a block of channels. Each of its rows
// is a blend of some rows of the input, which is then stretched.
#pragma once

#include "ops/resize/resize.hpp"

namespace tilefold::impl::resize {

// The call must be valid, and its output must have elements.
std::unique_ptr<Plan> make_resize_plan(const Settings& settings, const Call& call,
                                       const Target& target);

}  // namespace tilefold::impl::resize

// A pipeline is some convolutions that run depth first. It takes one block of pixels through them
// all, so that the values between them stay in the cache, and never exist whole.
#pragma once

#include "network/pipeline/stage.hpp"

namespace tilefold::impl::network {

// Gives one action that does the work of all the stages. `block` is of the last one's output.
Action pipeline_of(std::span<const Stage> stages, const Point& block);

}  // namespace tilefold::impl::network

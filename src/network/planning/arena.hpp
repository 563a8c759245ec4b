// The arena is the one piece of memory for all values between a network's steps. A buffer's room is
// used again once its last reader has run, and an action overwrites a spent tensor where it can,
// since that is in the cache already.
#pragma once

#include "network/planning/action.hpp"

namespace tilefold::impl::network {

struct Arena {
  std::vector<int64_t> offsets;  // Of each buffer.
  int64_t bytes = 0;
};

Arena lay_out_arena(std::span<const Action> actions, std::span<const int64_t> buffer_bytes);

}  // namespace tilefold::impl::network

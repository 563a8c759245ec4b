// Lowers a group that a convolution or a linear layer leads.
#pragma once

#include "network/planning/chain.hpp"
#include "network/planning/copies.hpp"
#include "network/planning/storage.hpp"

namespace tilefold::impl::network {

struct ConvGroup {
  const node::Conv& conv;
  const Group& group;
  Chain prologue;
  Chain chain;
  View input;   // Before the prologue.
  Shape shape;  // Of the convolution's own value.
  Type type;    // Of the group's.
};

// Appends the actions, and gives the group's value.
View lower_convolution(ConvGroup group, Storage& storage, const Copies& copies,
                       std::vector<Action>& actions);

}  // namespace tilefold::impl::network

// The C ABI's network, for the two files that define its functions.
#pragma once

#include "network/network.hpp"
#include "tilefold/tilefold.h"

struct tilefold_network final : tilefold::impl::network::Network {
  using Network::Network;
};

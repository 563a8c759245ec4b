// The peer that bench compares with: oneDNN. Only the command links it, and only if CMake found it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/timing.hpp"
#include "cli/ops/core/data.hpp"
#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

/// Gives the peer our thread count and instruction set, and returns its name and version.
/// Throws UsageError in a build without it.
std::string start_peer(int threads);

enum class PeerLayout : uint8_t { channels_last, its_choice };

struct PeerLayer {
  Step step;                   // It keeps the weights, or their gradient, in the peer's layout.
  std::vector<Array> results;  // Its results for the data, in the order and layouts of ours.
  bool channels_last = false;  // Whether its input and output are both channels-last.
};

/// The peer's layer for the problem, or nothing if it cannot run it.
std::optional<PeerLayer> make_peer_layer(const Problem& problem, const Data& data,
                                         PeerLayout layout);

}  // namespace tilefold::cli

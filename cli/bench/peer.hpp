// oneDNN, for bench to compare with. Only the command ever links it, and only if it was found.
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
  Step step;                   // With its weights, or their gradient, in its own layout.
  std::vector<Array> results;  // What it makes of the data, in the order and layouts of ours.
  bool channels_last = false;  // Whether both of its activations are.
};

/// Empty if the peer cannot run the problem.
std::optional<PeerLayer> make_peer_layer(const Problem& problem, const Data& data,
                                         PeerLayout layout);

}  // namespace tilefold::cli

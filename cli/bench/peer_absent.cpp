// The peer in a build that did not find oneDNN.
#include "cli/bench/peer.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {

std::string start_peer(int /*threads*/) {
  throw UsageError(
      "--vs=onednn: this build has no oneDNN. In the source tree, tools/bench installs it and "
      "builds with it. Or install version 3 (conda-forge's onednn) and configure with "
      "-DCMAKE_PREFIX_PATH=<its prefix>");
}

std::optional<PeerLayer> make_peer_layer(const Problem& /*problem*/, const Data& /*data*/,
                                         PeerLayout /*layout*/) {
  return std::nullopt;
}

}  // namespace tilefold::cli

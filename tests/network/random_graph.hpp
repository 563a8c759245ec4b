// Draws graphs from the motifs of real networks and from single operations, wired at random.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/network/graph.hpp"

namespace tilefold::graphs {

struct RandomGraph {
  Graph graph;
  // For each fusion, the groups of nodes that invite it. If it happens, none needs a pass of its
  // own.
  std::multimap<std::string, std::vector<Id>> invitations;
};

RandomGraph random_graph(uint64_t seed);

}  // namespace tilefold::graphs

// Joins nodes into groups, each of which passes over memory once. It looks at shapes alone, so that
// neither the layouts nor the workers can change a result.
#pragma once

#include "network/graph/rewrite.hpp"
#include "network/graph/shapes.hpp"

namespace tilefold::impl::network {

// A node that takes a group's running value as its input at `side`. It is element-wise, or a
// transpose, a pixel shuffle or a conversion that the group's stores can do.
struct Link {
  Id node;
  int side = 0;
};

struct Group {
  Id head = kNoNode;  // The node that leads it. A map has none, and starts from its first link.
  std::vector<Link> links{};

  // The links of a map that its convolution applies to the input as it reads it.
  std::vector<Link> prologue{};

  // Its first link is this pooling, which its convolution lets go first.
  const pool::Settings* average = nullptr;

  // Its convolution reads the image before a doubling of pixels.
  bool doubles = false;

  // In attention, the head's left input is softmax(scores). Taking all three a block of rows at a
  // time keeps the memory linear in the number of tokens.
  std::vector<Group> scores{};  // One or none.

  Id last() const { return links.empty() ? head : links.back().node; }
  Id main() const { return head != kNoNode ? head : links.front().node; }
};

struct Schedule {
  std::vector<Group> groups;  // In the order of their last nodes, in which they run.
  std::vector<int> readers;   // Of each node.
};

Schedule fuse(const Program& program, const Shapes& shapes);

// Whether a convolution whose outputs have the phases first can store them shuffled. In each row of
// phases, a pixel's outputs are then neighbours, and each panel must lie within one such row.
bool can_store_shuffled(const conv::LayerWeights& weights, int64_t factor);

}  // namespace tilefold::impl::network

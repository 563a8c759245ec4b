// A blocking cuts pooling into tasks. It never changes a result, and does not depend on the batch.
#pragma once

#include "base/cpu.hpp"
#include "ops/pool/source.hpp"

namespace tilefold::impl::pool {

struct Blocking {
  Point block;    // The extents of a task's results.
  Point outputs;  // The most outputs that a block writes, or in the backward pass reads.
  Point inputs;   // The most inputs that the windows of those outputs read.
  ChannelCut panels;
};

Blocking choose_blocking(const Problem& problem, const Cpu& cpu, int workers);

}  // namespace tilefold::impl::pool

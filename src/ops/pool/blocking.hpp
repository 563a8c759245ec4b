// How pooling is cut into tasks. It never changes a result, and does not depend on the batch.
#pragma once

#include "base/cpu.hpp"
#include "ops/pool/source.hpp"

namespace tilefold::impl::pool {

struct Blocking {
  Point block;    // Of results.
  Point outputs;  // The most that a block writes, or in the backward pass reads.
  Point inputs;   // The most that those read.
  ChannelCut panels;
};

Blocking choose_blocking(const Problem& problem, const Cpu& cpu, int workers);

}  // namespace tilefold::impl::pool

// Chooses a pipeline's block, and estimates what it saves beside running the stages in turn.
#pragma once

#include <functional>

#include "network/pipeline/stage.hpp"

namespace tilefold::impl::network {

struct Blocking {
  Point block{};      // Of the last stage's output.
  double saving = 0;  // In cycles. It is 0 if no block pays.
};

Blocking choose_blocking(std::span<const Stage> stages, const Cpu& cpu, int workers);

// Whether a view is so large that a pipeline might gain by keeping it inside.
inline bool outgrows_l2(const View& view, const Cpu& cpu) {
  return view.shape().elements() * size_of(view.tensor.type) > cpu.tuning.l2_bytes / 2;
}

// The two choices that decide on pipelines. Tests make others, to reach them with small tensors.
struct Pipelining {
  std::function<decltype(outgrows_l2)> is_large = outgrows_l2;
  std::function<decltype(choose_blocking)> choose = choose_blocking;
};

}  // namespace tilefold::impl::network

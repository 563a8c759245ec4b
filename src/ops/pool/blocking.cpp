#include "ops/pool/blocking.hpp"

namespace tilefold::impl::pool {
namespace {

Point most_sources(const Walks& walks, Point results) {
  for (int axis = kDepth; axis < kAxes; ++axis) {
    results[axis] = walks[axis].most_sources(results[axis]);
  }
  return results;
}

Blocking blocking_of(const Problem& problem, const Point& block, int64_t panel) {
  const Point outputs = problem.grad_output ? most_sources(problem.backward, block) : block;
  return {block, outputs, most_sources(problem.forward, outputs), {problem.channels(), panel}};
}

int64_t bytes_touched(const Problem& problem, const Blocking& blocking) {
  const conv::Problem& depthwise = problem.depthwise;
  const int64_t bytes = conv::volume(blocking.inputs) * size_of(depthwise.input.type) +
                        conv::volume(blocking.block) * size_of(depthwise.tensors[0].type) *
                            std::ssize(depthwise.tensors);
  return capped_product(bytes, blocking.panels.size);
}

// All the channels, unless a source has them apart.
int64_t widest_panel(const Problem& problem) {
  int64_t panel = problem.channels();
  const auto suit = [&](const Strides& tensor) {
    if (tensor.block > 1) panel = std::min(panel, tensor.block);
    if (Source::is_planar(tensor)) panel = std::min(panel, 64 / size_of(tensor.type));
  };
  if (!problem.grad_output || problem.kind == Kind::max) suit(problem.depthwise.input);
  if (problem.grad_output) suit(*problem.grad_output);
  suit(problem.depthwise.tensors[0]);
  return panel;
}

}  // namespace

Blocking choose_blocking(const Problem& problem, const Cpu& cpu, int workers) {
  constexpr int64_t kLeastBytes = 32 << 10;
  constexpr int64_t kNarrowestPanel = 64;
  const Point results = problem.results();
  Point block = results;
  block[kBatch] = 1;
  int64_t budget = cpu.l2_bytes / 4;
  if (workers > 1) {
    const int64_t image = bytes_touched(problem, blocking_of(problem, block, problem.channels()));
    budget = std::min(budget, std::max(kLeastBytes, image / (2 * workers)));
  }

  int64_t panel = widest_panel(problem);
  const auto is_large = [&] {
    return bytes_touched(problem, blocking_of(problem, block, panel)) > budget;
  };
  // A block stays as large as a window, or most of its work would be its neighbours' over again.
  const auto shrink = [&](int axis, int64_t least) {
    const conv::Axis& window = problem.depthwise.axes[axis];
    least = std::max(least, ceil_div(window.span(1), problem.grad_output ? 1 : window.stride));
    while (block[axis] > least && is_large()) block[axis] = std::max(least, block[axis] * 3 / 4);
    if (block[axis] > least) block[axis] = even_block(results[axis], block[axis]);
  };
  shrink(kDepth, 1);
  shrink(kHeight, 4);
  shrink(kWidth, 128);
  while (panel > kNarrowestPanel && is_large()) panel = round_up(panel / 2, kNarrowestPanel);
  shrink(kWidth, 1);
  return blocking_of(problem, block, panel);
}

}  // namespace tilefold::impl::pool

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
  return {block, outputs, most_sources(problem.forward, outputs), {problem.channels, panel}};
}

// Estimates the bytes that a task reads and writes.
int64_t task_bytes(const Problem& problem, const Point& block, int64_t panel) {
  int64_t bytes = volume(blocking_of(problem, block, panel).inputs) * size_of(problem.input.type);
  for (const Strides& tensor : problem.tensors) {
    bytes += volume(block) * size_of(tensor.type);
  }
  return capped_product(bytes, panel);
}

// Gives the most channels that a task should take. If they are contiguous, that is all of them.
// Otherwise it is one block of a blocked tensor, or as many as fill a cache line once staged. It is
// more if the images are so small that a task's overhead would show.
int64_t widest_panel(const Problem& problem, const Point& image, const Target& target) {
  constexpr int64_t kSmallTaskBytes = 128 << 10;
  const int64_t planes = ceil_div(kSmallTaskBytes, task_bytes(problem, image, 1));
  int64_t panel = problem.channels;
  const auto suit = [&](const Strides& tensor) {
    if (has_vector_blocks(tensor, target)) {
      panel = std::min(panel, round_up(planes, tensor.block));
    } else if (tensor.block > 1) {
      panel = std::min(panel, tensor.block);
    } else if (Source::is_planar(tensor)) {
      panel = std::min(panel, round_up(planes, kLineBytes / size_of(tensor.type)));
    }
  };
  if (problem.reads_input()) suit(problem.input);
  if (problem.grad_output) suit(*problem.grad_output);
  suit(problem.tensors[0]);
  return panel;
}

// Gives a block's height for an image that does not fit L2. A block's rows are read side by side,
// and the hardware's prefetcher follows only a few of them well.
int64_t rows_to_stream(const Problem& problem, int64_t panel) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kLeastBytes = 64 << 10;
  const Strides& input = problem.input;
  if (problem.grad_output || Source::is_planar(input)) return problem.results()[kHeight];
  const Axis& rows = problem.axes[kHeight];
  const int64_t row_bytes = capped_product(problem.inputs()[kWidth], panel) * size_of(input.type);
  const int64_t streams = std::max({kStreams, rows.taps, kLeastBytes / row_bytes});
  return even_block(rows.output, ceil_div(streams, rows.stride));
}

}  // namespace

Blocking choose_blocking(const Problem& problem, const Cpu& cpu, int workers) {
  constexpr int64_t kLeastBytes = 32 << 10;
  constexpr int64_t kFewRows = 4;
  constexpr int64_t kFewColumns = 128;
  constexpr int64_t kFewChannels = 64;
  const Point results = problem.results();
  Point block = results;
  block[kBatch] = 1;
  int64_t panel = widest_panel(problem, block, cpu.target);
  const int64_t image_bytes = task_bytes(problem, block, problem.channels);
  int64_t budget = cpu.tuning.l2_bytes;
  if (workers > 1) budget = std::min(budget, std::max(kLeastBytes, image_bytes / 2 / workers));

  const auto is_large = [&] { return task_bytes(problem, block, panel) > budget; };
  // A block stays at least as large as a window, or it would mostly repeat its neighbours' work.
  const auto shrink = [&](int axis, int64_t least) {
    const Axis& window = problem.axes[axis];
    least = std::max(least, ceil_div(window.span(1), problem.grad_output ? 1 : window.stride));
    while (block[axis] > least && is_large()) block[axis] = std::max(least, block[axis] * 3 / 4);
    if (block[axis] > least) block[axis] = even_block(results[axis], block[axis]);
  };
  if (image_bytes > cpu.tuning.l2_bytes) block[kHeight] = rows_to_stream(problem, panel);
  shrink(kDepth, 1);
  shrink(kHeight, kFewRows);
  shrink(kWidth, kFewColumns);
  while (panel > kFewChannels && is_large()) panel = round_up(panel / 2, kFewChannels);
  shrink(kWidth, 1);
  return blocking_of(problem, block, panel);
}

}  // namespace tilefold::impl::pool

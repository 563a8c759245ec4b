// The output stage lets the epilogue treat the output and the post-ops' operands as if their
// channels were contiguous. A tensor that is laid out otherwise is copied through scratch, a block
// at a time, and keeps its type.
#pragma once

#include <optional>
#include <vector>

#include "kernels/common/epilogue.hpp"
#include "ops/core/post_op_chain.hpp"
#include "ops/core/scratch.hpp"
#include "ops/core/staging.hpp"

namespace tilefold::impl {

// Some output pixels and one panel's channels, with the memory of the call and of its worker.
struct OutputBlock {
  Box box;
  Range channels;
  void* const* tensors;  // The epilogue's.
  std::byte* scratch;
};

// What the blocks of one plan have in common.
struct OutputBlocks {
  Point extents;  // No block is larger.
  ChannelCut channels;
  int64_t width;  // The elements that a staged pixel has room for.

  // Whether every vector of results starts at a channel that is a multiple of the lanes. If so, a
  // blocked tensor with one vector in each block needs no copy.
  bool is_aligned = false;

  // A block takes only every so many pixels on each axis. Its box then gives the first of them and
  // their number.
  Point every = kEveryRow;

  Point kernel_steps = kEveryRow;  // The steps between the pixels of one kernel call.
  bool integer_sums = false;
};

class OutputStage {
 public:
  OutputStage(const Destination& destination, const OutputBlocks& blocks, const Target& target,
              ScratchLayout& layout);

  // Whether any tensor passes through scratch.
  bool stages() const;

  // Gives a bound on how many of the epilogue's tensors pass through scratch.
  static int64_t staged_tensors(const Destination& destination);

  // Gives the epilogue for kernels whose columns run along the width.
  Epilogue epilogue(int row_axis) const;

  // `open` copies the staged tensors that the epilogue reads into scratch, and `close` copies a
  // staged output to the caller. A block's kernels run between the two.
  void open(const OutputBlock& block) const;
  void close(const OutputBlock& block) const;

  // Finds the epilogue's pointers for a pixel of the block.
  void locate(const OutputBlock& block, const Point& pixel, TensorPointers& pointers) const;

 private:
  // How one of the epilogue's tensors is reached. It has a slot if it passes through scratch.
  struct Route {
    Strides caller;
    std::optional<Slot<std::byte>> slot{};
    std::optional<Staging> fetch{};
  };

  void* in_caller(size_t index, const OutputBlock& block, const Point& pixel) const {
    return routes_[index].caller.at(block.tensors[index], pixel, block.channels.begin);
  }

  std::vector<PostOp> post_ops_;
  OutputBlocks blocks_;
  std::vector<Route> routes_;
  Strides staged_;
  Staging deliver_;
};

}  // namespace tilefold::impl

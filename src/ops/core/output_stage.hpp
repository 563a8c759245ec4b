// The output stage shows the epilogue every one of its tensors with contiguous channels. Those that
// are laid out otherwise pass through scratch, a block at a time, in their own types.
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

  // No vector of results straddles a multiple of the lanes, so a tensor whose channels are blocked
  // by the lanes needs no copy.
  bool is_aligned = false;

  // A block has only elements this far apart. Its box then gives the first of them, and their
  // number.
  Point every = kEveryRow;

  Point kernel_steps = kEveryRow;  // One kernel call writes the block's elements this far apart.
  bool integer_sums = false;
};

class OutputStage {
 public:
  OutputStage(const Destination& destination, const OutputBlocks& blocks, const Target& target,
              ScratchLayout& layout);

  bool stages() const;

  // Gives the most of the epilogue's tensors that may pass through scratch.
  static int64_t staged_tensors(const Destination& destination);

  // Gives the epilogue for kernels whose columns run along the width.
  Epilogue epilogue(int row_axis) const;

  // Kernels write to a block between these two.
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

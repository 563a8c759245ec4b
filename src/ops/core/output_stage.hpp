// Shows the epilogue every one of its tensors with contiguous channels. Those that are laid out
// otherwise pass through scratch, a block at a time, in their own types.
#pragma once

#include <optional>
#include <vector>

#include "base/scratch_lease.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/common/epilogue.hpp"
#include "ops/core/by_size.hpp"
#include "ops/conv/weights/panels.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl::conv {

// Some output pixels and one panel's channels, with the memory of the call and of its worker.
struct OutputBlock {
  Box box;
  Range channels;
  const Pointers& pointers;
  std::byte* scratch;
};

// Whether each block of channels is one vector, and lies a whole number of vectors from the next.
inline bool has_vector_blocks(const Strides& tensor, const Target& target) {
  return tensor.block == target.lanes && tensor.channel != 0 && tensor.channel % tensor.block == 0;
}

class OutputStage {
 public:
  // No block will be larger than `block`, which counts the positions of one phase. If no vector of
  // results straddles a multiple of the lanes, `aligned` spares tensors blocked by them the copy.
  // With `every`, a block has only elements that far apart: its box is the first, and their number.
  OutputStage(const Problem& problem, const Panels& panels, const Point& block,
              const Target& target, ScratchLayout& layout, bool aligned = false,
              const std::optional<Point>& every = {});

  bool stages() const;

  // How many of the epilogue's tensors pass through scratch.
  static int64_t staged_tensors(const Problem& problem);

  // For kernels whose columns run along the width.
  Epilogue epilogue(int row_axis) const;

  // Kernels write to a block between these two.
  void open(const OutputBlock& block) const;
  void close(const OutputBlock& block) const;

  // The epilogue's pointers for a pixel of the block.
  void locate(const OutputBlock& block, const Point& pixel, TensorPointers& pointers) const;

 private:
  struct Route {
    Strides caller;
    std::optional<Slot<std::byte>> slot{};
    std::optional<BySize<Copier>> fetch{};
  };

  void* staged(const Route& route, const OutputBlock& block, const Point& pixel) const;

  template <class Copy>
  void for_each_plane(const Route& route, const OutputBlock& block, void* tensor,
                      const Copy& copy) const;

  std::vector<PostOp> post_ops_;
  bool integer_sums_;
  Point every_;
  Point steps_;  // Between the block's elements of one phase.
  std::vector<Route> routes_;
  Strides staged_;
  BySize<Copier> deliver_;
};

}  // namespace tilefold::impl::conv

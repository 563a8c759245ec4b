// Shows the epilogue every one of its tensors with contiguous channels. Those that are laid out
// otherwise pass through scratch, a block at a time.
#pragma once

#include <optional>
#include <vector>

#include "base/scratch.hpp"
#include "kernels/copy.hpp"
#include "kernels/epilogue.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/panels.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

// Some output pixels and one panel's channels, with the memory of the call and of its worker.
struct OutputBlock {
  Box box;
  Range channels;
  const Pointers& pointers;
  std::byte* scratch;
};

using TensorPointers = std::array<float*, kMaxEpilogueTensors>;

class OutputStage {
 public:
  // No block will be larger than `block`, which counts the positions of one phase.
  OutputStage(const Problem& problem, const Panels& panels, const Point& block,
              const Target& target, ScratchLayout& layout);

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
    std::optional<Slot<float>> slot{};
    std::optional<BySize<Copier>> fetch{};
  };

  int64_t staged_offset(const OutputBlock& block, const Point& pixel) const;

  std::vector<PostOp> post_ops_;
  Point steps_;  // Between the elements of one phase.
  std::vector<Route> routes_;
  Strides staged_;
  BySize<Copier> deliver_;
};

}  // namespace tilefold::impl::conv

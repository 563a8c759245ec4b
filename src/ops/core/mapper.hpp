// A mapper takes a tile of elements through post-ops, whatever the layouts of its tensors. Those
// that a kernel cannot touch where they lie pass through scratch.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/common/map_kernel.hpp"
#include "ops/core/by_size.hpp"
#include "ops/core/call.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl {

// Makes a chain whose operands all come with the call, and which has no sums.
PostOpChain chain_with_given_operands(std::span<const PostOpSetting> post_ops);

// Refuses a call unless it has the operands for such a chain, each in the output's shape.
void require_given_operands(const PostOpChain& chain, const Call& call);

class Mapper {
 public:
  // A number for each of a tile's axes. Vectors lie along the first.
  using Triple = std::array<int64_t, 3>;

  struct Layout {
    Triple strides;
    Type type;
  };

  // The layouts are those of the output, the operands and last the input. The tiles are what
  // cutting `extents` by `tile` gives. `each` is the layout of a worker's own scratch.
  Mapper(const Target& target, const std::vector<PostOp>& post_ops, std::vector<Layout> layouts,
         const Triple& extents, const Triple& tile, ScratchLayout& each);

  // A worker calls this before its first tile of a run.
  void start(std::byte* own) const;

  // `corners` has a pointer into each tensor, in the layouts' order. This overwrites them.
  void operator()(TensorPointers& corners, const Triple& size, std::byte* own) const;

  bool joins_axes() const { return joins_axes_; }
  int64_t staged_tensors() const { return std::ssize(stages_); }

 private:
  // What a stage holds. An operand that is broadcast is the same for many tiles in a row.
  struct Content {
    const void* corner;
    Triple size;
    bool operator==(const Content&) const = default;
  };

  // A dense f32 copy of one tensor's tile.
  struct Stage {
    void copy(const void* from, void* to, const Triple& size) const {
      copiers[size[axes[0]]](from, to, size[axes[1]], size[axes[2]]);
    }

    size_t tensor;
    Slot<float> values;
    Slot<Content> content;
    std::array<int, 3> axes{0, 1, 2};  // The copiers' channels, pixels and rows.
    BySize<Copier> copiers{};
  };

  bool can_stay(const Layout& layout, int64_t first_extent, bool is_output) const;

  // Gives the layout in which kernels find the tensor.
  Layout add_stage(const Target& target, size_t tensor, const Layout& layout, const Triple& extents,
                   const Triple& tile, ScratchLayout& each);

  size_t input_;
  bool joins_axes_;  // The first axis would leave vectors nearly empty, so the second joins it.
  std::vector<Stage> stages_;
  BySize<MapKernel> kernels_;
};

}  // namespace tilefold::impl

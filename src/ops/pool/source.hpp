// A source gives pooling's kernels a box of a tensor with contiguous channels. They read the tensor
// itself if its layout allows that, and otherwise a copy in scratch.
#pragma once

#include "ops/core/scratch.hpp"
#include "ops/core/staging.hpp"
#include "ops/pool/problem.hpp"

namespace tilefold::impl::pool {

// A patch is memory that holds a tensor's pixels from `corner` on.
struct Patch {
  const void* data = nullptr;
  Point corner{};

  const void* at(const Strides& strides, Point pixel) const {
    for (int axis = 0; axis < kAxes; ++axis) pixel[axis] -= corner[axis];
    return strides.at(data, pixel);
  }
};

class Source {
 public:
  // No box may be larger than `extents`. In a blocked tensor, a panel must lie within one block of
  // channels, unless each block is one vector.
  Source(const Strides& caller, const Point& extents, ChannelCut panels, const Target& target,
         ScratchLayout& layout);

  static bool is_planar(const Strides& tensor) { return tensor.channel != 1 && tensor.block == 1; }

  const Strides& strides() const { return strides_; }
  Patch open(const void* data, const Box& box, Range channels, std::byte* scratch) const;

 private:
  Strides caller_;
  Strides strides_;
  Slot<std::byte> staged_;
  Staging staging_;
};

}  // namespace tilefold::impl::pool

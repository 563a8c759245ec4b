// Staging copies a box of pixels between a caller's tensor and scratch, in either direction. It
// lets kernels see contiguous channels of the type that they want, whatever the caller's layout.
#pragma once

#include <initializer_list>

#include "ops/core/by_size.hpp"
#include "ops/core/strides.hpp"

namespace tilefold::impl {

// A cut of `total` channels into blocks of `size`. The last block may be shorter.
struct ChannelCut {
  int64_t total = 1;
  int64_t size = 1;
};

class Staging {
 public:
  Staging() = default;

  // Generates a copying kernel for each number of channels that the cuts give. The kernels are
  // fastest on rows of `usual_pixels` or more.
  Staging(const Strides& from, const Strides& to, std::initializer_list<ChannelCut> cuts,
          int64_t usual_pixels, const Target& target, Conversion conversion = Conversion::value);

  // Both pointers are to the first of the channels in the box's first pixel. `offsets` is for
  // Conversion::add_offset.
  void copy(const void* from, void* to, const Point& extents, Range channels,
            const int32_t* offsets = nullptr) const;

 private:
  Strides from_;
  Strides to_;
  BySize<Copier> by_channels_;
};

}  // namespace tilefold::impl

// Copies pixels of a convolution's input through its prologue, if it has one. Whatever reads an
// input that has a prologue does so here.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/common/map_kernel.hpp"
#include "ops/conv/prologue.hpp"
#include "ops/core/staging.hpp"

namespace tilefold::impl::conv {

// What the boxes of one InputCopy have in common.
struct InputBoxes {
  Point steps = kEveryRow;  // A box takes every so many pixels.
  Strides to{};             // With a prologue, these are of f32 with contiguous channels.
  int64_t usual_columns = 1;
  Conversion conversion = Conversion::value;
  int64_t prefetched = 0;  // A prologue asks for the pixels that lie so many columns further on.
};

class InputCopy {
 public:
  InputCopy() = default;
  InputCopy(const Strides& input, const Prologue& prologue, const InputBoxes& boxes,
            std::initializer_list<ChannelCut> cuts, const Target& target);

  // Copies the box whose corner is the pixel `first`. `offsets` is for Conversion::add_offset.
  void operator()(const InputData& input, const Point& first, const Point& extents, Range channels,
                  void* to, const int32_t* offsets = nullptr) const;

 private:
  void apply_prologue(const InputData& input, const Point& first, const Point& extents,
                      Range channels, void* to) const;

  Strides input_;
  Prologue prologue_;
  InputBoxes boxes_;
  std::optional<Staging> staging_;  // A prologue needs it only to make the channels contiguous.
  BySize<MapKernel> by_channels_;
};

// Looks at single pixels of an input that has a prologue. It needs no scratch.
class InputProbe {
 public:
  static constexpr int64_t kAtOnce = 64;
  using Room = std::array<float, kAtOnce>;

  // It is for going through so many channels of a pixel.
  InputProbe(const Strides& input, const Prologue& prologue, int64_t channels, const Target& target)
      : copy_(input, prologue, {}, {{channels, kAtOnce}}, target) {}

  // Gives the values of the first few of the channels that are `left`.
  std::span<const float> operator()(const InputData& input, const Point& pixel, Range left,
                                    Room& room) const {
    const int64_t count = std::min(left.size(), kAtOnce);
    copy_(input, pixel, {1, 1, 1, 1}, {left.begin, left.begin + count}, room.data());
    return std::span(room).first(count);
  }

 private:
  InputCopy copy_;
};

}  // namespace tilefold::impl::conv

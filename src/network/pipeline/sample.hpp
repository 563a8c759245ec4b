// Takes the sample of a layer's input that says whether to keep denormals (ops/core/tiny_data.hpp),
// although that input exists only a box at a time.
#pragma once

#include <atomic>
#include <bit>
#include <vector>

#include "ops/core/tiny_data.hpp"

namespace tilefold::impl::network {

class InputSample {
 public:
  // What one call has seen. Many workers may add to it.
  struct Findings {
    std::array<std::atomic<PixelSize>, kMostSampledPixels> sizes{};
    std::atomic<uint64_t> ordinary{};  // A bit for each of the first pixels.
  };

  // Boxes are thinnest along `axis`.
  InputSample(const Point& extents, int axis) : extents_(extents), axis_(axis) {
    for (int i = 0; i < sampled_pixels(extents); ++i)
      pixels_.push_back({scattered_point(i, extents), i});
    std::ranges::sort(pixels_, {}, [&](const Pixel& pixel) { return pixel.place[axis]; });
  }

  // It asks size_at(a place in the box) for the pixels that may sway the verdict.
  template <class SizeAt>
  void look(const Box& box, Findings& findings, const SizeAt& size_at) const {
    const auto along = [&](const Pixel& pixel) { return pixel.place[axis_]; };
    for (auto pixel = std::ranges::lower_bound(pixels_, box[axis_].begin, {}, along);
         pixel != pixels_.end() && along(*pixel) < box[axis_].end; ++pixel) {
      const uint64_t bit = pixel->index < 64 ? uint64_t{1} << pixel->index : 0;
      bool is_wanted = std::popcount(findings.ordinary & (bit - 1)) < kEnoughOrdinaryPixels;
      Point place = pixel->place;
      for (int axis = 0; axis < kAxes && is_wanted; ++axis) {
        is_wanted = box[axis].contains(place[axis]);
        place[axis] -= box[axis].begin;
      }
      if (!is_wanted) continue;
      const PixelSize size = size_at(place);
      findings.sizes[pixel->index].store(size, std::memory_order_relaxed);
      if (size == PixelSize::ordinary) findings.ordinary |= bit;
    }
  }

  // For when the boxes have covered the input.
  Denormals verdict(const Findings& findings) const {
    return judge_sample(extents_, [&](int64_t index) { return findings.sizes[index].load(); });
  }

  int64_t bytes() const { return std::ssize(pixels_) * int64_t{sizeof(Pixel)}; }

 private:
  struct Pixel {
    Point place;
    int index;
  };

  Point extents_;
  int axis_;
  std::vector<Pixel> pixels_;
};

}  // namespace tilefold::impl::network

// Cuts the pixels of each sample of (N, C, spatial...) into pieces, and measures their moments.
// The shape alone fixes the pieces, so the bits do not depend on who measures them, or when.
#pragma once

#include <optional>

#include "kernels/common/moments.hpp"
#include "ops/core/flat_axes.hpp"
#include "ops/core/scratch.hpp"
#include "ops/core/staging.hpp"

namespace tilefold::impl {

// Gives the pixels of each sample.
inline int64_t pixels_in_sample(const Shape& shape) {
  int64_t pixels = 1;
  for (int axis = 2; axis < shape.rank; ++axis) pixels = capped_product(pixels, shape[axis]);
  return pixels;
}

// The cut into pieces of pixels, and bands of channels. Pieces are numbered through the batch.
struct PieceCut {
  static constexpr int64_t kPixels = MomentsKernel::kMostPixels;

  explicit PieceCut(const Shape& shape)
      : samples(shape[0]),
        channels(shape[1]),
        pixels(pixels_in_sample(shape)),
        pieces(ceil_div(pixels, kPixels)),
        band(round_up(even_block(std::max<int64_t>(channels, 1), MomentsKernel::kMostChannels),
                      kLineFloats)) {}

  int64_t count() const { return samples * pieces; }
  int64_t sample_of(int64_t piece) const { return quotient(piece, pieces); }
  Range pixels_of(int64_t piece) const {
    return nth_block(pixels, kPixels, piece - sample_of(piece) * pieces);
  }
  int64_t bands() const { return ceil_div(channels, band); }
  Range channels_of(int64_t index) const { return nth_block(channels, band, index); }

  // These give the shape of a dense f32 table of all the moments, and the floats to a piece's.
  Shape table_shape() const { return {4, {samples, pieces, kMomentPlanes, channels}}; }
  int64_t table_offset(int64_t piece) const { return piece * kMomentPlanes * channels; }

  int64_t samples;
  int64_t channels;
  int64_t pixels;  // In each sample.
  int64_t pieces;  // Likewise.
  int64_t band;
};

// A tensor whose channels are not contiguous, or whose pixels are not evenly spaced, passes through
// a worker's scratch.
class PieceMeter {
 public:
  // `plane` is the floats from one plane of the moments to the next.
  PieceMeter(const Tensor& tensor, int64_t plane, bool prefetches, const Target& target,
             ScratchLayout& each);

  bool stages() const { return staging_.has_value(); }

  // `channels` are a band, and `moments` receives those of its first. It may prefetch piece `next`.
  void measure(const void* data, int64_t piece, int64_t next, Range channels, float* moments,
               std::byte* own) const;

 private:
  PieceCut cut_;
  FlatAxes pixels_;
  Strides strides_;
  int64_t pitch_ = 0;
  Slot<float> buffer_;
  std::optional<Staging> staging_;
  BySize<MomentsKernel> kernels_;
};

}  // namespace tilefold::impl

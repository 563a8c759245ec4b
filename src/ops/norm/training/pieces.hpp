// A piece is some pixels of a sample, by a band of channels. It passes through scratch unless its
// channels are contiguous and its pixels evenly spaced, as the kernels need.
#pragma once

#include "ops/core/pieces.hpp"
#include "ops/norm/training/kernels.hpp"

namespace tilefold::impl::norm {

struct Piece {
  int64_t sample = 0;
  Range pixels;
  Range channels;
};

// Finds the pieces of one tensor, which is either read or written.
class PieceAccess {
 public:
  PieceAccess(const Tensor& tensor, bool is_written, int64_t band, const Target& target,
              ScratchLayout& layout);

  bool is_staged() const { return staging_.has_value(); }
  Stream stream() const { return stream_; }

  // Gives where a kernel finds or leaves the piece. `own` is the worker's scratch.
  void* open(void* data, const Piece& piece, std::byte* own) const;

  // Moves a piece that was written to its place.
  void close(void* data, const Piece& piece, std::byte* own) const;

 private:
  void* at(void* data, const Piece& piece, int64_t pixel) const;
  void copy(void* data, const Piece& piece, std::byte* own) const;

  FlatAxes pixels_;
  Strides strides_;
  bool is_written_;
  Stream stream_;
  Slot<float> buffer_;
  std::optional<Staging> staging_;
};

}  // namespace tilefold::impl::norm

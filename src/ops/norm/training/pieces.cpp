#include "ops/norm/training/pieces.hpp"

namespace tilefold::impl::norm {

PieceAccess::PieceAccess(const Tensor& tensor, bool is_written, int64_t band, const Target& target,
                         ScratchLayout& layout)
    : pixels_(tensor, axes_in({2, tensor.shape.rank})),
      strides_(strides_of(tensor)),
      is_written_(is_written),
      stream_{tensor.type, pixels_.stride()} {
  if (strides_.has_contiguous_channels() && pixels_.is_one_run()) return;
  stream_ = {Type::f32, spread_stride(band)};
  buffer_ = layout.add<float>(std::min(PieceCut::kPixels, pixels_.count()) * stream_.pitch);
  Strides outside = strides_;
  outside.pixel = {0, 0, 0, pixels_.stride()};
  const Strides inside{.pixel = {0, 0, 0, stream_.pitch}};
  staging_ = Staging(is_written ? inside : outside, is_written ? outside : inside,
                     {{tensor.shape[1], band}},
                     std::clamp<int64_t>(pixels_.run_length(), 1, PieceCut::kPixels), target);
}

void* PieceAccess::open(void* data, const Piece& piece, std::byte* own) const {
  if (!staging_) return at(data, piece, piece.pixels.begin);
  if (!is_written_) copy(data, piece, own);
  return buffer_.in(own);
}

void PieceAccess::close(void* data, const Piece& piece, std::byte* own) const {
  copy(data, piece, own);
}

void* PieceAccess::at(void* data, const Piece& piece, int64_t pixel) const {
  return moved(strides_.at(data, {piece.sample}, piece.channels.begin),
               pixels_.offset(pixel) * size_of(strides_.type));
}

void PieceAccess::copy(void* data, const Piece& piece, std::byte* own) const {
  if (!staging_) return;
  pixels_.for_each_run(piece.pixels, [&](Range run) {
    void* const outside = at(data, piece, run.begin);
    void* const inside = buffer_.in(own) + (run.begin - piece.pixels.begin) * stream_.pitch;
    staging_->copy(is_written_ ? inside : outside, is_written_ ? outside : inside,
                   {1, 1, 1, run.size()}, piece.channels);
  });
}

}  // namespace tilefold::impl::norm

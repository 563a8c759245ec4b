#include "ops/core/pieces.hpp"

namespace tilefold::impl {

PieceMeter::PieceMeter(const Tensor& tensor, int64_t plane, bool prefetches, const Target& target,
                       ScratchLayout& each)
    : cut_(tensor.shape),
      pixels_(tensor, axes_in({2, tensor.shape.rank})),
      strides_(strides_of(tensor)) {
  MomentsShape shape{
      .pixel = pixels_.stride(), .type = tensor.type, .plane = plane, .prefetches = prefetches};
  if (!strides_.has_contiguous_channels() || !pixels_.is_one_run()) {
    pitch_ = spread_stride(cut_.band);
    buffer_ = each.add<float>(std::min(cut_.pixels, PieceCut::kPixels) * pitch_);
    Strides from = strides_;
    from.pixel = {0, 0, 0, pixels_.stride()};
    staging_ = Staging(from, {.pixel = {0, 0, 0, pitch_}}, {{cut_.channels, cut_.band}},
                       std::clamp<int64_t>(pixels_.run_length(), 1, PieceCut::kPixels), target);
    shape = {.pixel = pitch_, .plane = plane};
  }
  kernels_.cover(cut_.channels, cut_.band, [&](int64_t channels) {
    shape.channels = channels;
    return MomentsKernel(target, shape);
  });
}

void PieceMeter::measure(const void* data, int64_t piece, int64_t next, Range channels,
                         float* moments, std::byte* own) const {
  const auto at = [&](int64_t of_piece, int64_t pixel) {
    return moved(strides_.at(data, {cut_.sample_of(of_piece)}, channels.begin),
                 pixels_.offset(pixel) * size_of(strides_.type));
  };
  const Range pixels = cut_.pixels_of(piece);
  float* const buffer = buffer_.in(own);
  if (staging_) {
    pixels_.for_each_run(pixels, [&](Range run) {
      staging_->copy(at(piece, run.begin), buffer + (run.begin - pixels.begin) * pitch_,
                     {1, 1, 1, run.size()}, channels);
    });
  }
  kernels_[channels.size()](staging_ ? buffer : at(piece, pixels.begin), pixels.size(), moments,
                            at(next, cut_.pixels_of(next).begin));
}

}  // namespace tilefold::impl

#include "ops/core/staging.hpp"

#include <utility>

namespace tilefold::impl {

Staging::Staging(const Strides& from, const Strides& to, std::initializer_list<ChannelCut> cuts,
                 int64_t usual_pixels, const Target& target, Conversion conversion)
    : from_(from), to_(to) {
  for (const ChannelCut& cut : cuts) {
    by_channels_.cover(cut.total, cut.size, [&](int64_t channels) {
      return Copier(target, channels, from.runs(), to.runs(), usual_pixels, conversion);
    });
  }
}

void Staging::copy(const void* from, void* to, const Point& extents, Range channels,
                   const int32_t* offsets) const {
  int64_t pixels = extents[kWidth];
  int64_t rows = extents[kHeight];
  const auto continues = [&](const Strides& tensor) {
    return tensor.pixel[kHeight] == pixels * tensor.pixel[kWidth];
  };
  if (continues(from_) && continues(to_)) pixels *= std::exchange(rows, 1);
  const Copier& copier = by_channels_[channels.size()];
  for (Point sheet{}; sheet[kBatch] < extents[kBatch]; ++sheet[kBatch]) {
    for (sheet[kDepth] = 0; sheet[kDepth] < extents[kDepth]; ++sheet[kDepth]) {
      copier(from_.at(from, sheet), to_.at(to, sheet), pixels, rows, channels.begin, offsets);
    }
  }
}

}  // namespace tilefold::impl

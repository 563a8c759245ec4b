#include "kernels/common/copy.hpp"

#include <bit>
#include <cstring>

#include "kernels/common/copy_kernel.hpp"

namespace tilefold::impl {
namespace {

bool has_gaps_between_blocks(RunStrides strides) {
  return strides.block > 1 && strides.channel != strides.block;
}

RunStrides within_block(RunStrides strides) {
  if (strides.block > 1) strides.channel = strides.block;
  return strides;
}

int64_t left_in_block(RunStrides strides, int64_t channel) {
  return strides.block > 1 ? strides.block - (channel & (strides.block - 1)) : kHuge;
}

int64_t channel_bytes(RunStrides strides, int64_t channel) {
  const int64_t blocks = quotient(channel, strides.block);
  return (blocks * strides.channel + channel - blocks * strides.block) * size_of(strides.type);
}

}  // namespace

Copier::Copier(const Target& target, int64_t channels, RunStrides from, RunStrides to,
               int64_t usual_pixels, Conversion conversion, const Rescaling& rescaling,
               int64_t padding)
    : channels_(channels), from_(from), to_(to) {
  if (has_gaps_between_blocks(from) || has_gaps_between_blocks(to)) {
    const int64_t most = std::min({channels, left_in_block(from, 0), left_in_block(to, 0)});
    for (int64_t count = 1; count <= most; count *= 2) {
      parts_.emplace_back(target, count, within_block(from), within_block(to), usual_pixels,
                          conversion, rescaling);
    }
    return;
  }
  if (channels == 1 || from.block > 1) from.channel = 1;
  if (channels == 1 || to.block > 1) to.channel = 1;
  const CopySpec spec{channels, from, to, conversion, rescaling, padding};
  if (spec.is_contiguous() && from.pixel == channels && to.pixel == channels && spec.keeps_bits()) {
    return;
  }
  if (spec.transposes()) {
    constexpr int kShortRun = 4;
    const int per_word = to.channel == 1 ? 1 : spec.per_word();
    const auto add_step = [&](int64_t most) {
      const int pixels = static_cast<int>(std::min(usual_pixels, most));
      const int whole = pixels > target.lanes ? pixels - pixels % per_word : pixels;
      if (whole <= 1 || (!steps_.empty() && whole >= steps_.back().pixels)) return;
      steps_.push_back({whole, generate_transposing_copy(target, spec, whole)});
    };
    for (const int most : {target.lanes * per_word, target.lanes, kShortRun}) add_step(most);
  }
  // A loop around one load and one store would spend more on counting.
  const int pixels = channels <= spec.width(target.lanes) ? 4 : 1;
  plain_ = {pixels, generate_plain_copy(target, spec, pixels)};
}

void Copier::operator()(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                        const void* table) const {
  if (!parts_.empty()) return copy_blocks(from, to, pixels, rows, first, table);
  if (table != nullptr) table = moved(table, first * kFloatBytes);
  for (const Step& step : steps_) {
    if (step.pixels > pixels) continue;
    const int64_t steps = quotient(pixels, step.pixels);
    const int64_t rest = pixels - steps * step.pixels;
    return step.kernel({from, to, table, steps, rows, rest > 0 ? 1 : 0, rest - step.pixels});
  }
  if (plain_) {
    const int64_t steps = quotient(pixels, plain_->pixels);
    return plain_->kernel({from, to, table, steps, rows, pixels - steps * plain_->pixels});
  }
  const int64_t size = size_of(from_.type);
  for (int64_t row = 0; pixels > 0 && row < rows; ++row) {
    std::memcpy(moved(to, row * to_.row * size), moved(from, row * from_.row * size),
                pixels * channels_ * size);
  }
}

void Copier::copy_blocks(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                         const void* table) const {
  const int64_t end = first + channels_;
  for (int64_t channel = first; channel < end;) {
    const auto most = static_cast<uint64_t>(
        std::min({end - channel, left_in_block(from_, channel), left_in_block(to_, channel)}));
    parts_[std::bit_width(most) - 1](
        moved(from, channel_bytes(from_, channel) - channel_bytes(from_, first)),
        moved(to, channel_bytes(to_, channel) - channel_bytes(to_, first)), pixels, rows, channel,
        table);
    channel += static_cast<int64_t>(std::bit_floor(most));
  }
}

}  // namespace tilefold::impl
